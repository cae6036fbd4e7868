// @ts-check
// Keeps an update from redirecting a click or the focus to another control.

/** How long a button that has moved ignores clicks. It exceeds the interval of a double click. */
const SETTLE_DELAY_MS = 700;
/** How far the pointer must move before a button that has moved under it accepts a click. */
const MIN_POINTER_DISTANCE_PX = 8;
const BUTTON_SELECTOR = "form[method=post] button";

let pointer = { x: -1, y: -1, isPressed: false };
/** @type {{ button: Element, x: number, y: number } | undefined} */
let blockedButton;
/** @type {WeakMap<Element, number>} */
const settleTimers = new WeakMap();

/** An update between the press and the release of a button would drop the click. */
export const isPointerPressed = () => pointer.isPressed;

/** @param {Element} button */
function startSettleTimer(button) {
  button.setAttribute("data-moved", "");
  clearTimeout(settleTimers.get(button));
  const settle = () => button !== blockedButton?.button && button.removeAttribute("data-moved");
  settleTimers.set(button, setTimeout(settle, SETTLE_DELAY_MS));
}

function releaseBlockedButton() {
  const button = blockedButton?.button;
  blockedButton = undefined;
  if (button) startSettleTimer(button);
}

/** @param {DOMRect | undefined} box */
const containsPointer = (box) =>
  box && box.left <= pointer.x && pointer.x <= box.right && box.top <= pointer.y && pointer.y <= box.bottom;

const measureButtons = () =>
  new Map(
    [...document.querySelectorAll(BUTTON_SELECTOR)].map((node) => [node, node.getBoundingClientRect()]),
  );

/**
 * Blocks each button that is new or has moved. One that is now under the pointer stays blocked until the
 * pointer moves.
 * @param {Map<Element, DOMRect>} oldBoxes
 */
function blockMovedButtons(oldBoxes) {
  for (const [button, box] of measureButtons()) {
    const oldBox = oldBoxes.get(button);
    if (oldBox && Math.hypot(box.x - oldBox.x, box.y - oldBox.y) < 2) continue;
    startSettleTimer(button);
    if (containsPointer(box) && !containsPointer(oldBox)) {
      releaseBlockedButton();
      blockedButton = { button, x: pointer.x, y: pointer.y };
      button.setAttribute("data-moved", "under-pointer");
    }
  }
}

/**
 * Calls `update`, and keeps the focus. The form under the pointer, or else the visible form with the
 * focus, keeps its position in the window if the page can scroll that far.
 * @param {() => void} update
 */
export function updateSafely(update) {
  const focused = document.activeElement;
  const anchor = [document.elementFromPoint(pointer.x, pointer.y), focused]
    .map((element) => element?.closest("form[method=post]"))
    .find((form) => form && isInWindow(form));
  const anchorTop = anchor?.getBoundingClientRect().top ?? 0;
  const oldBoxes = measureButtons();
  update();
  // Moving an element removes its focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
  if (anchor?.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - anchorTop);
  blockMovedButtons(oldBoxes);
}

/** @param {Element} element */
function isInWindow(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

/** @param {PointerEvent} event */
function trackPointer({ type, clientX: x, clientY: y, buttons }) {
  pointer = { x, y, isPressed: type !== "pointercancel" && buttons === 1 };
  const distance = blockedButton ? Math.hypot(x - blockedButton.x, y - blockedButton.y) : 0;
  if (distance >= MIN_POINTER_DISTANCE_PX) releaseBlockedButton();
}

for (const type of /** @type {const} */ (["pointerdown", "pointermove", "pointerup", "pointercancel"])) {
  addEventListener(type, trackPointer, { capture: true, passive: true });
}

// The second click of a double click on a button neither submits nor selects what is there by then.
let wasFirstClickOnButton = false;
for (const type of /** @type {const} */ (["mousedown", "click"])) {
  addEventListener(type, (event) => {
    const isOnButton = event.target instanceof Element && event.target.closest(BUTTON_SELECTOR) !== null;
    if (event.detail <= 1) wasFirstClickOnButton = isOnButton;
    else if (isOnButton || wasFirstClickOnButton) event.preventDefault();
  });
}
