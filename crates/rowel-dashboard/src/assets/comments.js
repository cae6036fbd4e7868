// @ts-check
// Collects line comments on a task's diff, and adds them to the form that rejects the task.
//
// Pending comments are in localStorage, so they survive a reload and a restart of the server.

/**
 * @typedef {object} LineComment
 * @property {string} id
 * @property {string} path
 * @property {"old" | "new"} side
 * @property {number} line
 * @property {string} source The text of the line.
 * @property {string} revision The diff that `line` refers to.
 * @property {string} text
 */

const EDITOR_MARKUP =
  '<header><b></b><small></small><button type="button" class="quiet">Remove</button></header><pre></pre>' +
  '<textarea rows="2" maxlength="4000" placeholder="What should change here?"></textarea>';

/** @type {Map<string, HTMLElement>} */
const editorsById = new Map();
/** @type {LineComment[]} */
let comments = [];
/** @type {LineComment[]} The comments when the form was last submitted. */
let submittedComments = [];
/** @type {string | undefined} Names the project and the task. */
let storageKey;

/** Exists if the page accepts comments. It holds those whose line the page does not show. */
const getCommentList = () => document.getElementById("line-comments");
const getRevision = () => getCommentList()?.dataset.revision ?? "";
const listWrittenComments = () => comments.filter((comment) => comment.text.trim());

function loadComments() {
  if (!storageKey) return;
  try {
    const stored = JSON.parse(localStorage.getItem(storageKey) ?? "[]");
    comments = Array.isArray(stored) ? stored : [];
  } catch (error) {
    console.warn("cannot load the pending comments", error);
  }
}

function saveComments() {
  if (!storageKey) return;
  try {
    const written = listWrittenComments();
    if (written.length > 0) localStorage.setItem(storageKey, JSON.stringify(written));
    else localStorage.removeItem(storageKey);
  } catch (error) {
    console.warn("cannot store the pending comments; they last until the page is left", error);
  }
}

/**
 * @param {Element} row
 * @returns {Omit<LineComment, "id" | "text">}
 */
function getLocation(row) {
  const side = row.classList.contains("removed") ? "old" : "new";
  return {
    path: row.closest("[data-path]")?.getAttribute("data-path") ?? "",
    side,
    line: Number(row.firstElementChild?.getAttribute(`data-${side}`)),
    source: row.lastElementChild?.textContent ?? "",
    revision: getRevision(),
  };
}

/**
 * Returns the row of `comment`: the one with its text and number, or in a newer diff the only one with
 * its text.
 * @param {LineComment} comment
 */
function findRow({ path, side, line, source, revision }) {
  const kind = side === "old" ? ".removed" : ":not(.removed)";
  const rows = [...document.querySelectorAll(`[data-path="${CSS.escape(path)}"] .diff-line${kind}`)];
  const matches = rows.filter((row) => row.lastElementChild?.textContent === source);
  const hasMoved = revision !== getRevision() && matches.length === 1;
  return hasMoved ? matches[0] : matches.find((row) => getLocation(row).line === line);
}

/** @param {Element} editor */
const getField = (editor) => /** @type {HTMLTextAreaElement} */ (editor.querySelector("textarea"));

/** @param {string} id */
function createEditor(id) {
  const editor = Object.assign(document.createElement("div"), {
    className: "line-comment",
    innerHTML: EDITOR_MARKUP,
  });
  // A live update leaves such an element where it is.
  editor.toggleAttribute("data-client");
  const field = getField(editor);
  field.addEventListener("input", () => {
    comments = comments.map((comment) => (comment.id === id ? { ...comment, text: field.value } : comment));
    saveComments();
    renderCount();
  });
  field.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && !field.value.trim()) removeComment(id);
  });
  editor.querySelector("button")?.addEventListener("click", () => removeComment(id));
  editorsById.set(id, editor);
  return editor;
}

/** @param {string} id */
function removeComment(id) {
  const lineButton = editorsById.get(id)?.previousElementSibling?.querySelector("button");
  comments = comments.filter((comment) => comment.id !== id);
  saveComments();
  renderComments();
  lineButton?.focus({ preventScroll: true });
}

function renderCount() {
  const count = listWrittenComments().length;
  for (const element of document.querySelectorAll("[data-comment-count]")) {
    element.textContent = count > 0 ? `${count} line comment${count === 1 ? "" : "s"}` : "";
  }
}

/**
 * @param {LineComment} comment
 * @param {HTMLElement} list
 */
function renderComment(comment, list) {
  const row = findRow(comment);
  if (row) Object.assign(comment, getLocation(row));
  const editor = editorsById.get(comment.id) ?? createEditor(comment.id);
  const field = getField(editor);
  const location = `${comment.path}:${comment.line}`;
  if (field.value !== comment.text) field.value = comment.text;
  field.ariaLabel = `Comment on ${comment.side === "old" ? "removed line " : ""}${location}`;
  const isOutdated = comment.revision !== getRevision();
  editor.querySelector("b")?.replaceChildren(location);
  editor.querySelector("small")?.replaceChildren(isOutdated ? "on an earlier diff" : "pending");
  editor.querySelector("pre")?.replaceChildren(comment.source);
  // Moving an element removes its focus.
  if (!row && editor.parentElement !== list) list.append(editor);
  if (row && row.nextElementSibling !== editor) {
    const isTaken = row.nextElementSibling?.matches(".line-comment") && editor.parentNode === row.parentNode;
    if (!isTaken) row.after(editor);
  }
}

function renderComments() {
  const list = getCommentList();
  if (list && !storageKey) {
    storageKey = `rowel.comments.${list.dataset.key}`;
    loadComments();
  }
  for (const [id, editor] of editorsById) {
    if (list && comments.some((comment) => comment.id === id)) continue;
    editor.remove();
    editorsById.delete(id);
  }
  if (list) for (const comment of comments) renderComment(comment, list);
  renderCount();
}

/** @param {Element} row */
function openEditor(row) {
  // `crypto.randomUUID` is missing unless the dashboard is on a loopback address.
  const id = crypto.getRandomValues(new Uint32Array(2)).join("-");
  const comment = comments.find((other) => findRow(other) === row) ?? { id, text: "", ...getLocation(row) };
  comments = [...new Set([...listWrittenComments(), comment])];
  renderComments();
  editorsById.get(comment.id)?.querySelector("textarea")?.focus();
}

/** @param {Event} event */
const getLineButton = ({ target }) =>
  target instanceof HTMLElement && target.matches(".diff-line > button") ? target : undefined;
/** @param {Event} event */
const isRejectionForm = ({ target }) => target instanceof Element && target.matches("form.rejection");

document.addEventListener("click", (event) => {
  const row = getLineButton(event)?.parentElement;
  if (row) openEditor(row);
});

// Only the first line of a chunk is a tab stop. The arrow keys reach the others.
document.addEventListener("keydown", (event) => {
  const button = getLineButton(event);
  const offset = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!button || !offset) return;
  event.preventDefault();
  const buttons = /** @type {HTMLElement[]} */ ([...document.querySelectorAll(".diff-line > button")]);
  buttons[buttons.indexOf(button) + offset]?.focus();
});

document.addEventListener("submit", (event) => {
  if (isRejectionForm(event) && !document.querySelector("form.rejection[aria-busy]")) {
    submittedComments = listWrittenComments();
  }
});

document.addEventListener("formdata", (event) => {
  if (!isRejectionForm(event) || submittedComments.length === 0) return;
  /** @type {FormDataEvent} */ (event).formData.set("line-comments", JSON.stringify(submittedComments));
});

// A comment that was edited while the form was in flight stays pending.
document.addEventListener("rowel:accepted", (event) => {
  if (!isRejectionForm(event)) return;
  comments = comments.filter(
    ({ id, text }) => !submittedComments.some((sent) => sent.id === id && sent.text === text),
  );
  saveComments();
  renderComments();
});

document.addEventListener("rowel:swap", renderComments);
addEventListener("storage", (event) => {
  if (event.key !== storageKey) return;
  loadComments();
  renderComments();
});
renderComments();
