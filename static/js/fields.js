// Reading and writing any kind of form field.

export const isCheckable = ({ type }) => type === "checkbox" || type === "radio";
export const getValue = (field) => (isCheckable(field) ? field.checked : field.value);

export function isModified(field) {
  if (isCheckable(field)) return field.checked !== field.defaultChecked;
  if (field.options) return field.selectedIndex > -1 && field.selectedIndex !== getDefaultIndex(field);
  return field.value !== field.defaultValue;
}

const getDefaultIndex = (select) =>
  Math.max(
    [...select.options].findIndex((option) => option.defaultSelected),
    0,
  );

// A select that no longer offers `value` keeps its selection.
export function setValue(field, value) {
  if (isCheckable(field)) field.checked = value;
  else if (!field.options || [...field.options].some((option) => option.value === value)) field.value = value;
}
