"use strict";
// Filters a report's cases. It lays out only those in view, from markup that the template wrote.
(() => {
  const list = document.getElementById("rows");
  if (!list) return;
  const [find, tag, more, shown, rest] = ["find", "tag", "more", "shown", "rest"].map((id) =>
    document.getElementById(id),
  );
  const chips = [...document.querySelectorAll(".filters button")];
  const FIRST = 20; // more would bury the sections below
  const MORE = 100;
  const ESCAPES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&#34;": '"', "&#39;": "'" };
  const unescaped = (text) => text.replace(/&(amp|lt|gt|#34|#39);/g, (escape) => ESCAPES[escape]);
  const laidOut = [...list.children].map((element) => ({ element, markup: element.outerHTML }));
  const waiting = rest.textContent.split(/(?=<details class="fixture")/).filter((markup) => markup.trim());
  const rows = [...laidOut, ...waiting.map((markup) => ({ markup }))];
  let status = "";
  let found = [];

  // Users' text is escaped, so these patterns can only meet the template's own markup.
  const data = (row, name) =>
    row.element?.dataset[name] ?? unescaped(row.markup.match(` data-${name}="([^"]*)"`)[1]);
  const textOf = (row) =>
    (row.text ??= unescaped(
      row.markup.replace(/<(h4|h5|dt)>[^<]*|<\/?mark>/g, "").replace(/<[^>]*>/g, "\n"),
    ).toLowerCase());

  function elementOf(row) {
    if (!row.element) {
      const template = document.createElement("template");
      template.innerHTML = row.markup;
      row.element = template.content.firstElementChild;
    }
    return row.element;
  }

  function showMore() {
    const from = list.children.length;
    list.append(...found.slice(from, from ? from + MORE : FIRST).map(elementOf));
    const [count, total] = [list.children.length, found.length].map((n) => n.toLocaleString("en"));
    shown.textContent = found.length ? `Showing ${count} of ${total}` : "No case matches.";
    more.hidden = list.children.length === found.length;
  }

  function filter() {
    const wanted = find.value.toLowerCase().split(/\s+/).filter(Boolean);
    found = rows.filter(
      (row) =>
        (!status || data(row, "status") === status) &&
        (!tag.value || data(row, "tags").split(" ").includes(tag.value)) &&
        wanted.every((word) => textOf(row).includes(word)),
    );
    list.replaceChildren();
    showMore();
  }

  for (const chip of chips) {
    chip.addEventListener("click", () => {
      status = chip.value === status ? "" : chip.value;
      for (const other of chips) other.setAttribute("aria-pressed", other.value === status);
      filter();
    });
  }
  find.addEventListener("input", filter);
  tag.addEventListener("change", filter);
  more.addEventListener("click", () => {
    const next = list.children.length;
    showMore();
    list.children[next].firstElementChild.focus();
  });

  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target === find && event.key === "Enter") {
      list.querySelector("summary")?.focus();
    } else if (event.target.matches("input, select, textarea")) {
      return;
    } else if (event.key === "/") {
      find.focus();
    } else if (event.key === "j" || event.key === "k") {
      const here = event.target.closest(".fixture");
      if (event.key === "j" && here && here === list.lastElementChild) showMore();
      const next = event.key === "j" ? here?.nextElementSibling : here?.previousElementSibling;
      (next ?? here ?? list.firstElementChild)?.firstElementChild.focus();
    } else {
      return;
    }
    event.preventDefault();
  });

  // A link such as report.html#find=F007 opens on that case.
  const asked = new URLSearchParams(location.hash.slice(1)).get("find");
  const named = asked && rows.find((row) => data(row, "id") === asked);
  if (asked) find.value = asked;
  if (named) rows.unshift(...rows.splice(rows.indexOf(named), 1));
  document.querySelector(".filters").hidden = false;
  filter();
  if (named) {
    elementOf(named).open = true;
    named.element.firstElementChild.focus();
  }
})();
