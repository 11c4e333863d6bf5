// The search and the filters of an exported site, which has no server to ask.
"use strict";

const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const view = document.getElementById("view");
const stopWords = new Set(document.getElementById("rows").dataset.stopWords.split(" "));
const rows = all("#rows > li").map((row) => {
  const entry = JSON.parse(row.dataset.entry);
  return { ...entry, row, words: plain(entry.words.join(" ")) };
});

const STEP = 200; // rows; with thousands in the page, every key would be slow
let most = STEP;

function filter(showing = STEP) {
  most = showing;
  const { q, since, until, state, ...names } = Object.fromEntries(new FormData(view));
  const wanted = Object.entries(names).filter(([, value]) => value);
  const passing = rows.filter(
    (entry) =>
      entry.state.includes(state) &&
      (!since || entry.date >= since) &&
      (!until || entry.date <= until) &&
      wanted.every(([name, value]) => entry[name].some((own) => own.toLowerCase() === value.trim().toLowerCase())),
  );
  const typed = plain(q).match(/[\p{L}\p{N}]+/gu) ?? plain(q).split(/\s+/);
  const telling = typed.filter((word) => !stopWords.has(word));
  const words = telling.length ? telling : typed;
  const exact = passing.filter((entry) => words.every((word) => entry.words.includes(word)));
  const shown = exact.length ? exact : nearest(passing, words);
  document.getElementById("rows").replaceChildren(...shown.slice(0, most).map((entry) => entry.row));
  document.getElementById("more").hidden = shown.length <= most;
  const count = `${shown.length.toLocaleString("en")} ${shown.length === 1 ? "entry" : "entries"}`;
  document.getElementById("count").textContent =
    exact.length < shown.length ? `${count} with some of the words` : count;
  document.getElementById("nothing").hidden = shown.length > 0;
  document.getElementById("clear").hidden = !location.search;
}

// Those with the starts of the most words, a rare one counting for more.
function nearest(entries, words) {
  const scores = new Map();
  for (const word of words) {
    const holders = entries.filter((entry) => entry.words.includes(word.slice(0, Math.max(4, word.length - 3))));
    for (const entry of holders)
      scores.set(entry, (scores.get(entry) ?? 0) + Math.log(1 + entries.length / holders.length));
  }
  const best = [...scores.values()].reduce((one, other) => Math.max(one, other), 0);
  return entries.filter((entry) => scores.get(entry) > 0.6 * best);
}

view.addEventListener("input", ({ target }) => (remember(addressOf(view), target), filter()));
document.querySelector("#more button").addEventListener("click", () => filter(most + STEP));
view.addEventListener("submit", (event) => event.preventDefault());
for (const name of ["pageshow", "popstate"]) addEventListener(name, () => (showAddressIn(view), filter()));
