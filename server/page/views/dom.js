// Small helpers for the views. Text always goes in as text, never as markup.

export const $ = (id) => document.getElementById(id);

/** A screen reader repeats a live region whenever it is written, so the same text is not written again. */
export function setText(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

/** Show this text, or hide the element if there is none. */
export function showText(id, text) {
  setText(id, text ?? "");
  $(id).hidden = !text;
}

/** The server's messages start in lower case, and have no full stop. */
export function sentence(text) {
  if (!text) return "";
  const capital = /^[a-z]+(?:[ ,:]|$)/.test(text) ? text[0].toUpperCase() + text.slice(1) : text;
  return /[.!?…]$/.test(capital) ? capital : `${capital}.`;
}

/** A double click counts once: its second half would land on whatever the first had put in the button's place. */
export function onPress(button, act) {
  button.addEventListener("click", (event) => {
    if (event.detail <= 1) act();
  });
}

/** Report a field's number, or null for an empty field. The browser explains one that is out of range. */
export function onNumber(id, use) {
  const field = $(id);
  field.addEventListener("change", () => {
    if (field.reportValidity()) use(field.value === "" ? null : field.valueAsNumber);
  });
  // A field never goes on showing a value that is not in force.
  field.addEventListener("blur", () => {
    if (!field.validity.valid) field.value = field.defaultValue;
  });
}

export function showNumber(id, value) {
  $(id).defaultValue = value ?? "";
  $(id).value = value ?? "";
}

export function offerFile(buttonId, inputId, use) {
  const input = $(inputId);
  onPress($(buttonId), () => input.click());
  input.addEventListener("change", () => {
    const [file] = input.files;
    input.value = ""; // so that the same file can be chosen again
    if (file) use(file);
  });
}

/** Clear a canvas and match it to its size on the screen. The context then draws in CSS pixels. */
export function freshContext(canvas) {
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const height = Math.round(canvas.clientHeight * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/** A function that has `draw` called before the next repaint. A hidden tab has none, and so draws nothing. */
export function beforeRepaint(draw) {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      draw();
    });
  };
}
