"use strict";
// The forms that decide. A plain key only chooses or types, and only in the form on the screen.
// Moving on takes Alt, and saving takes its button or Ctrl+Enter.
(() => {
  const FIELDS = "input:not([type=checkbox], [type=radio], [type=hidden]), textarea, select";
  const WORD_MILLISECONDS = 600; // the longest gap between two keys of one word
  const forms = [...document.querySelectorAll("form[data-about]")];
  const deciding = forms.filter((form) => form.querySelector(".primary"));
  let sent = false;
  let burst = []; // the last keys that chose, which may yet turn out to be the start of a word
  if (!forms.length) return;

  // The address names what is shown, so Back and reload return to it, and send no form again.
  history.replaceState(null, "", forms[0].dataset.address ?? location.href);
  addEventListener("pageshow", (event) => event.persisted && location.reload());

  // A draft lasts as long as the tab, and is never cleared. Its name has the state of its subject,
  // so it no longer matches once it has been saved.
  function keepDraft(form) {
    const slot = (field) => {
      if (field.name === "by") return "by";
      const name = field.dataset.slot ?? (field.type === "checkbox" ? field.value : field.name);
      return `${form.getAttribute("action")} ${form.dataset.about} ${name}`;
    };
    const keep = (field) => {
      const value = field.type === "radio" ? form.elements[field.name].value : field.value;
      sessionStorage.setItem(slot(field), field.type === "checkbox" ? field.checked : value);
    };
    for (const field of form.querySelectorAll("input:not([type=hidden]), textarea")) {
      const kept = sessionStorage.getItem(slot(field));
      if (kept !== null && field.type === "checkbox") field.checked = kept === "true";
      else if (kept !== null && field.type === "radio") field.checked = kept === field.value;
      else if (kept !== null) field.value = kept;
      if (field.type === "checkbox" && !field.checked) keep(field);
    }
    form.addEventListener("input", (event) => keep(event.target));
  }

  // It asks first whether the server is there, so that the page stays if it is not.
  async function send(event) {
    event.preventDefault();
    if (sent) return;
    sent = true;
    const alert = document.getElementById("unreachable");
    try {
      await fetch(alert.dataset.ping, { signal: AbortSignal.timeout(10_000) });
      event.target.submit();
    } catch {
      sent = false;
      alert.hidden = false;
      alert.focus();
    }
  }

  for (const form of forms) {
    keepDraft(form);
    form.addEventListener("submit", send);
    const ticks = [...form.querySelectorAll(".tick")];
    const allow = () => (form.querySelector(".primary").disabled = !ticks.some((tick) => tick.checked));
    if (ticks.length) {
      form.addEventListener("change", allow);
      allow();
    }
    // What is typed after a click is its note. A finger gets no keyboard that it did not ask for.
    for (const choice of form.querySelectorAll("[name=choice]:enabled")) {
      choice.closest("label").addEventListener("click", (event) => {
        if (event.pointerType === "mouse") setTimeout(typeIn, 0, form, choice.value === "typed");
      });
    }
    form.elements.right_path?.addEventListener("input", () => form.querySelector("[value=typed]").click());
  }

  function typeIn(form, isPath = false, start = "") {
    const field = isPath ? form.elements.right_path : form?.querySelector("[data-note]");
    if (!field) return document.activeElement.blur(); // or a space would press what has the focus
    field.focus({ preventScroll: true });
    field.setRangeText(start, field.value.length, field.value.length, "end");
  }

  // Returns the keys of the burst that began a word, now that `key` follows them. A choice that
  // stood before them is never changed by a word. With none, a first digit is a choice.
  function startOfWord(key) {
    const keys = burst.map((press) => press.key).join("");
    if (burst[0]?.before) return keys;
    if (/\p{Lu}/u.test(key)) return "";
    return /\p{L}/u.test(key) ? keys.match(/\D*$/)[0] : keys.replace(/^\d/, "");
  }

  function press(form, event) {
    const { key, timeStamp } = event;
    if (timeStamp - burst.at(-1)?.timeStamp > WORD_MILLISECONDS) burst = [];
    const chosen = form?.querySelector("[name=choice]:checked");
    const choice = key === " " ? null : form?.querySelector(`[aria-keyshortcuts~="${CSS.escape(key)}"]`);
    if (choice && !(chosen && choice.value === "typed")) {
      event.preventDefault();
      choice.click();
      choice.focus();
      if (choice.value === "typed") typeIn(form, true);
      else burst.push({ key, timeStamp, before: chosen });
      return;
    }
    const start = startOfWord(key);
    if (start) {
      chosen.checked = false;
      const { before } = burst.at(-start.length);
      if (before) before.checked = true;
      chosen.dispatchEvent(new Event("input", { bubbles: true }));
    }
    burst = [];
    const pressesControl = key === " " && !start && event.target.matches("input, button, summary");
    if (!pressesControl) typeIn(form, false, start);
  }

  document.addEventListener("keydown", (event) => {
    if (event.isComposing || sent) return;
    const form = event.target.closest("form[data-about]") ?? (deciding.length === 1 ? deciding[0] : null);
    const isInField = event.target.matches(FIELDS);
    if (event.ctrlKey || event.metaKey) {
      if (event.key !== "Enter" || event.repeat || event.target.matches("a")) return;
      event.preventDefault();
      form?.querySelector(".primary")?.click();
    } else if (event.altKey) {
      // On a Mac, Option and a letter type another letter, and a field must get that.
      const letter = isInField ? event.key.toUpperCase() : event.code.replace("Key", "");
      const link = document.querySelector(`a[aria-keyshortcuts="Alt+${CSS.escape(letter)}"]`);
      if (link) event.preventDefault();
      link?.click();
    } else if (event.key === "Enter" && event.target.matches("form[data-about] input")) {
      event.preventDefault();
    } else if (isInField) {
      if (event.key === "Escape") event.target.blur();
    } else if (event.key.length === 1) {
      press(form, event);
    }
  });
})();
