// @ts-check
// Updates an element in place, so that it keeps input, focus, open details and scroll positions.

import { isFormEdited, isFormPinned, resetField } from "./fields.js";

/** The elements that hold state, or that the focus or a click must not be transferred between. */
const KEYED_SELECTOR = "[id], form, details, a[href]";
const FIELD_SELECTOR = "input:not([type=hidden]), select, textarea";

/**
 * Returns what `element` stands for. A field named `id` would shadow a form's property.
 * @param {Element} element
 */
function describeElement(element) {
  const summary = element.querySelector(":scope > summary")?.textContent.replace(/\d+/g, "");
  const name = ["id", "href", "action"].map((name) => element.getAttribute(name)).find(Boolean);
  return `${element.nodeName} ${name ?? summary}`;
}

/**
 * Returns a unique key for each keyed element under `root`.
 * @param {Element} root
 */
function computeKeys(root) {
  /** @type {Map<Node, string>} */
  const keys = new Map();
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const element of root.querySelectorAll(KEYED_SELECTOR)) {
    const description = describeElement(element);
    const index = counts.get(description) ?? 0;
    counts.set(description, index + 1);
    keys.set(element, `${description} ${index}`);
  }
  return keys;
}

/**
 * Returns true if patching `target` would remove a form that the user has edited.
 * @param {Element} target
 * @param {Element} source
 */
export function wouldDiscardInput(target, source) {
  const editedForms = [...target.querySelectorAll("form")].filter(isFormEdited);
  if (editedForms.length === 0) return false;
  const [targetKeys, sourceKeys] = [computeKeys(target), new Set(computeKeys(source).values())];
  return editedForms.some((form) => !sourceKeys.has(targetKeys.get(form) ?? ""));
}

/**
 * @param {Element} target
 * @param {Element} source
 * @param {string[]} preservedNames
 */
function patchAttributes(target, source, preservedNames) {
  for (const name of new Set([...target.getAttributeNames(), ...source.getAttributeNames()])) {
    const value = source.getAttribute(name);
    if (preservedNames.includes(name) || value === target.getAttribute(name)) continue;
    if (value === null) target.removeAttribute(name);
    else target.setAttribute(name, value);
  }
}

/** One update of a tree. */
class TreePatch {
  /**
   * @param {Element} target
   * @param {Element} source
   * @param {boolean} preservesFields Whether the visible fields keep their default values.
   */
  constructor(target, source, preservesFields) {
    this.targetKeys = computeKeys(target);
    this.sourceKeys = computeKeys(source);
    this.targetsByKey = new Map([...this.targetKeys].map(([node, key]) => [key, node]));
    this.preservesFields = preservesFields;
  }

  /**
   * @param {Node} target
   * @param {Node} source
   */
  patchNode(target, source) {
    if (!(target instanceof Element && source instanceof Element)) {
      if (target.nodeValue !== source.nodeValue) target.nodeValue = source.nodeValue;
      return;
    }
    if (target.matches("form") && target.hasChildNodes() && isFormPinned(target, source)) return;
    const isField = target.matches(FIELD_SELECTOR);
    // A long diff has tens of thousands of nodes.
    const isUnchanged = !isField && target.isEqualNode(source);
    if (isUnchanged && !target.querySelector(`${KEYED_SELECTOR}, ${FIELD_SELECTOR}`)) return;
    if (isField && this.preservesFields) {
      patchAttributes(target, source, ["value", "checked"]);
      return;
    }
    patchAttributes(target, source, target.matches("details") ? ["open"] : ["data-moved"]);
    this.patchChildren(target, source);
    if (isField) resetField(target);
  }

  /**
   * @param {Element} target
   * @param {Element} source
   */
  patchChildren(target, source) {
    /** @type {Node | null} */
    let cursor = target.firstChild;
    for (const child of source.childNodes) {
      const match = this.findMatch(child, target, cursor) ?? document.importNode(child);
      if (match.parentNode === target) removeSiblings(cursor, match);
      else target.insertBefore(match, cursor);
      this.patchNode(match, child);
      cursor = match.nextSibling;
    }
    removeSiblings(cursor, null);
  }

  /**
   * Returns the existing node that stands for `source`: one with its key from anywhere in the tree, or
   * else the next one of its type at or after `cursor`.
   * @param {Node} source
   * @param {Element} parent
   * @param {Node | null} cursor
   */
  findMatch(source, parent, cursor) {
    const key = this.sourceKeys.get(source);
    if (key !== undefined) {
      const match = this.targetsByKey.get(key);
      return match?.contains(parent) ? undefined : match;
    }
    for (let node = cursor; node; node = node.nextSibling) {
      if (!this.targetKeys.has(node) && isSameType(node, source)) return node;
      // Text is cheap to insert, and a search for it would skip elements.
      if (!(source instanceof Element)) break;
    }
    return undefined;
  }
}

/**
 * @param {Node} left
 * @param {Node} right
 */
function isSameType(left, right) {
  if (!(left instanceof Element && right instanceof Element)) return left.nodeName === right.nodeName;
  const names = left.matches("button") ? ["name", "value", "aria-label"] : ["name", "type"];
  return (
    left.nodeName === right.nodeName &&
    left.classList[0] === right.classList[0] &&
    names.every((name) => left.getAttribute(name) === right.getAttribute(name))
  );
}

/**
 * Removes the nodes from `start` up to but excluding `end`, except those that a script owns.
 * @param {Node | null} start
 * @param {Node | null} end
 */
function removeSiblings(start, end) {
  for (let node = start; node && node !== end;) {
    const next = node.nextSibling;
    if (!(node instanceof Element && node.hasAttribute("data-client"))) node.parentNode?.removeChild(node);
    node = next;
  }
}

/**
 * Makes the content of `target` equal to that of `source`, except for the forms that are pinned.
 * @param {Element} target
 * @param {Element} source
 */
export function patchContent(target, source) {
  patchAttributes(target, source, []);
  new TreePatch(target, source, false).patchChildren(target, source);
}

/**
 * Copies the error and the hidden fields of the refused form `source`, and keeps the user's input.
 * @param {Element} form
 * @param {Element} source
 */
export function patchRefusedForm(form, source) {
  patchAttributes(form, source, []);
  new TreePatch(form, source, true).patchChildren(form, source);
}
