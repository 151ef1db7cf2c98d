"use strict";
// Single keys for the controls that have a `data-key`.
(() => {
  const FIELDS = "input:not([type=checkbox]), textarea, select";
  let sent = false;

  // A second press, before the next page is here, would replace the decision just made.
  document.addEventListener("submit", (event) => {
    if (event.target.method !== "post") return;
    if (sent) event.preventDefault();
    sent = true;
  });
  addEventListener("pageshow", () => (sent = false));

  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    if (event.target.matches(FIELDS)) {
      const done = event.key === "Enter" && event.target.matches(".work input");
      if (done || event.key === "Escape") event.target.blur();
      return;
    }
    const control = [...document.querySelectorAll("[data-key]")].find(
      (one) => one.dataset.key === event.key,
    );
    // A key that is held down must not decide executions that nobody saw.
    if (!control || event.repeat || sent) return;
    event.preventDefault();
    if (control.matches(FIELDS)) control.focus();
    else control.click();
  });
})();
