// @ts-check
// Keeps the page equal to what the server renders, and submits its forms without a reload.
//
// `document` receives `rowel:beforeswap` and `rowel:swap` around each update. A form receives
// `rowel:accepted`, which bubbles, once the server has accepted it.

import { watchChanges } from "./connection.js";
import { encodeForm } from "./fields.js";
import { patchContent, patchRefusedForm, wouldDiscardInput } from "./patch.js";
import { isPointerPressed, updateSafely } from "./pointer.js";
import "./shortcuts.js";
import { followTranscript, isFollowingTranscript } from "./transcript.js";

const REFRESH_TIMEOUT_MS = 20_000;
const RETRY_DELAY_MS = 2000;
const STATUS_TEXTS = {
  connecting: "",
  live: "live",
  held: "held",
  stale: "stale",
  offline: "offline",
  locked: "locked: open the new link of rowel serve",
};

const [main, pulse, result] = ["main", "pulse", "result"].map(
  (id) => /** @type {HTMLElement} */ (document.getElementById(id)),
);

/** @type {import("./connection.js").ConnectionState} */
let connectionState = "connecting";
/** The server's change count when the latest request for the page started. */
let requestedCount = main.dataset.count;
let needsRefresh = false;
let hasRefreshFailed = false;
let retryTimer = 0;
/** @type {AbortController | undefined} */
let refreshController;
let submissionCount = 0;
/** @type {HTMLElement | undefined} The newest content, until it can be applied. */
let pendingContent;

const isTextSelected = () => getSelection()?.isCollapsed === false;

function renderStatus() {
  /** @type {keyof typeof STATUS_TEXTS} */
  let status = "live";
  if (connectionState !== "open") status = connectionState;
  else if (hasRefreshFailed || "stale" in main.dataset) status = "stale";
  else if (pendingContent && !isPointerPressed()) status = "held";
  if (pulse.className === status) return;
  pulse.className = status;
  pulse.textContent = STATUS_TEXTS[status];
}

/** Applies the pending content, unless that would drop a click, a text selection or input. */
function applyPendingContent() {
  const content = pendingContent;
  if (!content || isPointerPressed() || isTextSelected() || wouldDiscardInput(main, content)) return;
  pendingContent = undefined;
  const isFollowing = isFollowingTranscript();
  updateSafely(() => {
    document.dispatchEvent(new Event("rowel:beforeswap"));
    patchContent(main, content);
    document.dispatchEvent(new Event("rowel:swap"));
    if (isFollowing && followTranscript()) needsRefresh = true;
  });
  document.title = content.ownerDocument.title;
}

/** Does the work that is due. One request runs at a time, so older content never replaces newer. */
function synchronize() {
  applyPendingContent();
  renderStatus();
  if (needsRefresh && !refreshController && submissionCount === 0 && !document.hidden) void refreshPage();
}

function requestRefresh() {
  needsRefresh = true;
  synchronize();
}

/** @param {Response} response */
const parseDocument = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

/** Fetches the page. An error page is content too, since the page that it replaces is no longer true. */
async function refreshPage() {
  const controller = new AbortController();
  [needsRefresh, refreshController] = [false, controller];
  clearTimeout(retryTimer);
  try {
    const signal = AbortSignal.any([controller.signal, AbortSignal.timeout(REFRESH_TIMEOUT_MS)]);
    const response = await fetch(location.href, { signal });
    const content = (await parseDocument(response)).getElementById("main");
    controller.signal.throwIfAborted();
    pendingContent = content ?? pendingContent;
    hasRefreshFailed = !content || response.status >= 500;
  } catch {
    if (controller.signal.aborted) needsRefresh = true;
    else hasRefreshFailed = true;
  }
  if (hasRefreshFailed && connectionState === "open") retryTimer = setTimeout(requestRefresh, RETRY_DELAY_MS);
  refreshController = undefined;
  synchronize();
}

/** @param {string} message */
function showFailure(message) {
  result.replaceChildren(
    Object.assign(document.createElement("p"), { className: "bad", textContent: message }),
  );
}

/**
 * Shows the server's response to `form`.
 * @param {HTMLFormElement} form
 * @param {Response} response
 * @param {string} submittedFields The fields when `form` was submitted.
 */
async function showResponse(form, response, submittedFields) {
  const page = await parseDocument(response);
  const content = page.getElementById("main");
  if (response.redirected) {
    if (encodeForm(form, null).toString() === submittedFields) form.reset();
    form.removeAttribute("data-refused");
    form.dispatchEvent(new Event("rowel:accepted", { bubbles: true }));
  }
  if (!content) {
    const reason = response.status === 401 ? STATUS_TEXTS.locked : page.body.textContent.trim();
    showFailure(response.redirected ? `Done, but the page cannot be shown: ${reason}` : reason);
    return;
  }
  result.replaceChildren(...(page.getElementById("result")?.childNodes ?? []));
  const refusedForm = content.querySelector("form[data-refused]");
  if (refusedForm) {
    updateSafely(() => patchRefusedForm(form, refusedForm));
    form.querySelector("[role=alert]")?.scrollIntoView({ block: "nearest" });
  }
  pendingContent = content;
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} submitter
 */
async function submitForm(form, submitter) {
  const [body, submittedFields] = [encodeForm(form, submitter), encodeForm(form, null).toString()];
  form.setAttribute("aria-busy", "true");
  result.replaceChildren();
  if (isTextSelected()) getSelection()?.removeAllRanges();
  submissionCount += 1;
  refreshController?.abort();
  try {
    await showResponse(form, await fetch(location.href, { method: "POST", body }), submittedFields);
  } catch {
    // The form keeps its nonce, by which the server recognizes a repetition.
    form.toggleAttribute("data-refused", true);
    showFailure("The connection was lost, so the result is unknown. It is safe to submit the form again.");
  }
  form.removeAttribute("aria-busy");
  submissionCount -= 1;
  // The responses to concurrent forms may arrive in any order.
  if (submissionCount > 0) needsRefresh = true;
  synchronize();
}

addEventListener("submit", (event) => {
  const form = event.target;
  const isWrite = form instanceof HTMLFormElement && form.matches("[method=post]");
  if (!isWrite || event.defaultPrevented) return;
  event.preventDefault();
  if (!form.hasAttribute("aria-busy")) void submitForm(form, event.submitter);
});

// A reset button dismisses its form's error.
addEventListener("reset", ({ target }) => {
  if (!(target instanceof Element && target.hasAttribute("data-refused"))) return;
  target.removeAttribute("data-refused");
  setTimeout(requestRefresh);
});

// The timer lets a click reach its target first.
for (const type of ["pointerup", "pointercancel", "input", "selectionchange"]) {
  document.addEventListener(type, () => setTimeout(synchronize));
}

watchChanges((state, changeCount) => {
  const isRetryDue = hasRefreshFailed && state === "open" && connectionState !== "open";
  connectionState = state;
  if (isRetryDue || (changeCount !== undefined && changeCount !== requestedCount)) {
    [requestedCount, needsRefresh] = [changeCount, true];
  }
  synchronize();
});
