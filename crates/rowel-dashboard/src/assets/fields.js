// @ts-check
// The state of a form's fields.

/** @param {HTMLSelectElement} select */
function getDefaultIndex(select) {
  const index = [...select.options].findIndex((option) => option.defaultSelected);
  return Math.max(index, 0);
}

/** @param {Element} field */
function isFieldEdited(field) {
  if (field instanceof HTMLSelectElement) {
    return field.length > 0 && field.selectedIndex !== getDefaultIndex(field);
  }
  if (field instanceof HTMLInputElement && ["checkbox", "radio"].includes(field.type)) {
    return field.checked !== field.defaultChecked;
  }
  const isText = field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement;
  return isText && field.value !== field.defaultValue;
}

/**
 * Shows the default value. A field that was once edited no longer follows it by itself.
 * @param {Element} field
 */
export function resetField(field) {
  if (field instanceof HTMLSelectElement) {
    field.selectedIndex = getDefaultIndex(field);
  } else if (field instanceof HTMLInputElement && ["checkbox", "radio"].includes(field.type)) {
    field.checked = field.defaultChecked;
  } else if (field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) {
    if (field.value !== field.defaultValue) field.value = field.defaultValue;
  }
}

/**
 * Returns true if the user has changed a field of `form`.
 * @param {Element} form
 */
export const isFormEdited = (form) =>
  [...form.querySelectorAll("input, select, textarea")].some(isFieldEdited);

/** @param {Element} form */
const getVersion = (form) => form.querySelector("[name=form-version]")?.getAttribute("value");

/**
 * Returns true if an update must leave `form` as it is. An edited form thus keeps the version that the
 * user saw, and a refused one its error.
 * @param {Element} form
 * @param {Element} source The form as the server now renders it.
 */
export function isFormPinned(form, source) {
  const isErrorCurrent = form.hasAttribute("data-refused") && getVersion(form) === getVersion(source);
  return form.hasAttribute("aria-busy") || isFormEdited(form) || isErrorCurrent;
}

/**
 * Returns the URL-encoded fields of `form`.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} submitter
 */
export function encodeForm(form, submitter) {
  const fields = [...new FormData(form, submitter)].map(([name, value]) => [name, String(value)]);
  return new URLSearchParams(fields);
}
