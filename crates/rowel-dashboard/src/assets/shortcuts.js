// @ts-check
// Keyboard shortcuts: `/` focuses the search field, and Escape hides tooltips and the result of a form.

for (const type of ["pointerover", "focusin"]) {
  addEventListener(type, () => document.body.classList.remove("hushed"));
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    document.body.classList.add("hushed");
    document.getElementById("result")?.replaceChildren();
  }
  const search = document.querySelector("[type=search]");
  const isTyping = document.activeElement?.matches("input, textarea, select");
  if (event.key === "/" && search instanceof HTMLElement && !isTyping) {
    event.preventDefault();
    search.focus();
  }
});
