// The search and the filters of an exported site, which has no server to ask.
"use strict";

const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const view = document.getElementById("view");
const rows = all("#rows > li").map((row) => {
  const entry = JSON.parse(row.dataset.entry);
  return { ...entry, row, words: plain(entry.words.join(" ")) };
});

function filter() {
  const { q, since, until, state, ...names } = Object.fromEntries(new FormData(view));
  const words = plain(q).match(/[\p{L}\p{N}]+/gu) ?? plain(q).split(/\s+/);
  const wanted = Object.entries(names).filter(([, value]) => value);
  let count = 0;
  for (const entry of rows) {
    const passes =
      entry.state.includes(state) &&
      (!since || entry.date >= since) &&
      (!until || entry.date <= until) &&
      wanted.every(([name, value]) => entry[name].some((own) => own.toLowerCase() === value.trim().toLowerCase())) &&
      words.every((word) => entry.words.includes(word));
    if (entry.row.hidden === passes) entry.row.hidden = !passes;
    count += passes;
  }
  document.getElementById("count").textContent = `${count.toLocaleString("en")} ${count === 1 ? "entry" : "entries"}`;
  document.getElementById("nothing").hidden = count > 0;
  document.getElementById("clear").hidden = !location.search;
}

view.addEventListener("input", ({ target }) => (remember(addressOf(view), target), filter()));
view.addEventListener("submit", (event) => event.preventDefault());
for (const name of ["pageshow", "popstate"]) addEventListener(name, () => (showAddressIn(view), filter()));
