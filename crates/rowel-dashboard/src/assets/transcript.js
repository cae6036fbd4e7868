// @ts-check
// Keeps the newest step of a transcript in view, also when it is on a later page.

let isTurningPage = false;

const getLastPageUrl = () => document.querySelector("#steps + .pager .last")?.getAttribute("href");

/** Returns true if the user has scrolled to the end of a transcript. */
export function isFollowingTranscript() {
  const isAtEnd = scrollY + innerHeight >= document.documentElement.scrollHeight - 8;
  const isLastPage = document.querySelector(".transcript") !== null && !getLastPageUrl();
  return isTurningPage || (isLastPage && isAtEnd);
}

/** Scrolls to the end. Returns true if that is on a later page, which the location then names. */
export function followTranscript() {
  const url = getLastPageUrl();
  if (url) history.replaceState(null, "", url);
  isTurningPage = Boolean(url);
  scrollTo(0, document.documentElement.scrollHeight);
  return isTurningPage;
}
