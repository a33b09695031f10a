// Safari ends an IME composition before the keydown that confirms or cancels it, so only key code 229 identifies it.
export const isImeKey = (event) => event.isComposing || event.keyCode === 229;
