"use strict";
// Filters a run's fixtures. It only moves rows that the template wrote, and writes no markup.
(() => {
  const list = document.getElementById("rows");
  if (!list) return;
  const [find, tag, more, shown, rest] = ["find", "tag", "more", "shown", "rest"].map((id) =>
    document.getElementById(id),
  );
  const chips = [...document.querySelectorAll(".filters button")];
  const page = Number(list.dataset.page);
  const rows = [...list.children, ...rest.content.children].map((element) => ({
    element,
    status: element.dataset.status,
    tags: element.dataset.tags.split(" "),
  }));
  const FIRST = 20; // more would bury the sections below
  let status = "";
  let found = [];

  // What people and models wrote, without the labels that every row has.
  const textOf = (row) =>
    (row.text ??= [...row.element.querySelectorAll(".id, .what, li, dd, pre, .fault")]
      .map((part) => part.textContent)
      .join("\n")
      .toLowerCase());

  function showMore() {
    const from = list.children.length;
    list.append(...found.slice(from, from ? from + page : FIRST).map((row) => row.element));
    const [count, total] = [list.children.length, found.length].map((n) => n.toLocaleString("en"));
    shown.textContent = found.length ? `Showing ${count} of ${total}` : "No fixture matches.";
    more.hidden = list.children.length === found.length;
  }

  function filter() {
    const wanted = find.value.toLowerCase().split(/\s+/).filter(Boolean);
    found = rows.filter(
      (row) =>
        (!status || row.status === status) &&
        (!tag.value || row.tags.includes(tag.value)) &&
        wanted.every((word) => textOf(row).includes(word)),
    );
    list.replaceChildren();
    showMore();
  }

  for (const chip of chips) {
    chip.addEventListener("click", () => {
      status = chip.value === status ? "" : chip.value;
      for (const one of chips) one.setAttribute("aria-pressed", one.value === status);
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

  // A link such as report.html#find=F007 opens on that fixture.
  const asked = new URLSearchParams(location.hash.slice(1)).get("find");
  const named = asked && rows.find((row) => row.element.querySelector(".id").textContent === asked);
  if (asked) find.value = asked;
  if (named) rows.unshift(...rows.splice(rows.indexOf(named), 1));
  document.querySelector(".filters").hidden = false;
  filter();
  if (named) {
    named.element.open = true;
    named.element.firstElementChild.focus();
  }
})();
