"use strict";
// The review forms. A single key only chooses, or moves. Saving takes a button, or Ctrl+Enter.
(() => {
  const FIELDS = "input:not([type=checkbox], [type=radio], [type=hidden]), textarea, select";
  const forms = [...document.querySelectorAll("form.work")];
  let sent = false;

  // The address names what is shown, so Back and reload return to it, and send no form again.
  if (forms.length) history.replaceState(null, "", forms[0].dataset.address ?? location.href);
  addEventListener("pageshow", (event) => event.persisted && forms.length && location.reload());

  for (const form of forms) {
    // Text that is not saved yet stays with its subject, for as long as the tab is open.
    const texts = [...form.querySelectorAll(FIELDS)].filter((field) => field.name !== "by");
    const slot = (field) => `${form.dataset.about} ${field.name}`;
    for (const field of texts) {
      field.value = sessionStorage.getItem(slot(field)) ?? field.value;
      field.addEventListener("input", () => sessionStorage.setItem(slot(field), field.value));
    }
    form.addEventListener("submit", (event) => {
      if (sent) event.preventDefault();
      sent = true;
      for (const field of texts) sessionStorage.removeItem(slot(field));
    });

    const ticks = [...form.querySelectorAll(".tick")];
    const save = form.querySelector(".primary");
    const allow = () => (save.disabled = ticks.length > 0 && !ticks.some((one) => one.checked));
    form.addEventListener("change", allow);
    allow();

    // What is typed after a choice is its note. A finger gets no keyboard that it did not ask for.
    for (const choice of form.querySelectorAll("[name=choice]")) {
      choice.closest("label").addEventListener("click", (event) => {
        if (event.pointerType === "mouse" && !choice.disabled) setTimeout(goOn, 0, choice);
      });
    }
    form.elements.right_path?.addEventListener("input", () => (form.elements.choice.value = "typed"));
  }

  function goOn(choice) {
    const next = choice.form.elements[choice.value === "typed" ? "right_path" : "note"];
    next.focus({ preventScroll: true });
    next.setSelectionRange(next.value.length, next.value.length);
  }

  document.addEventListener("keydown", (event) => {
    if (event.altKey || event.isComposing || event.repeat || sent) return;
    if (event.ctrlKey || event.metaKey) {
      if (event.key !== "Enter" || event.target.matches("a")) return;
      const form = event.target.closest("form.work") ?? (forms.length === 1 ? forms[0] : null);
      if (form) event.preventDefault();
      form?.querySelector(".primary").click();
    } else if (event.target.matches(FIELDS)) {
      if (event.key === "Escape") event.target.blur();
    } else {
      const control = document.querySelector(`[data-key="${CSS.escape(event.key)}"]:not(:disabled)`);
      if (!control) return;
      event.preventDefault();
      if (control.matches(FIELDS)) return control.focus();
      control.click();
      if (control.name === "choice") goOn(control);
    }
  });
})();
