// The search and the filters of an exported site, which has no server to ask.
"use strict";

// These scripts put no spaces between words, so any part of a run of them may be a word.
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}]/u;
const WORD = new RegExp(`${UNSPACED.source}+|(?:(?!${UNSPACED.source})[\\p{L}\\p{M}\\p{N}])+`, "gu");
const STEP = 200; // rows; with thousands in the page, every key would be slow

const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const wordsOf = (text) => plain(text).match(WORD) ?? [];

// Takes off the commonest English endings, so that "refunds" and "refunded" both find "refund".
function stemOf(word) {
  return word
    .replace(/(?<=..[^s])s$/, "")
    .replace(/(?<=...)(?:ing|ed)$|(?<=....)(?:ion|ment|er)$/, "")
    .replace(/(?<=...)(?:ie|[eiy])$/, "")
    .replace(/(?<=..)([a-z])\1$/, "$1");
}

const view = document.getElementById("view");
const stopWords = new Set(document.getElementById("rows").dataset.stopWords.split(" "));
const rows = all("#rows > li").map((row) => {
  const entry = JSON.parse(row.dataset.entry);
  return { ...entry, row, words: wordsOf(entry.words.join(" ")) };
});
const stems = new Map([...new Set(rows.flatMap((entry) => entry.words))].map((word) => [word, stemOf(word)]));
const usualLength = rows.reduce((sum, entry) => sum + entry.words.length, 0) / rows.length;
let most = STEP;

// The site's words that a typed word stands for: those with its stem, or else those that hold it.
function spellingsOf(typed) {
  const stem = stemOf(typed);
  const known = [...stems.keys()];
  const same = UNSPACED.test(typed) ? [] : known.filter((word) => stems.get(word) === stem);
  return new Set(same.length ? same : known.filter((word) => word.includes(typed)));
}

// Entries with more of the words come first. Among equals, BM25 decides.
function ranked(terms) {
  const scores = new Map();
  for (const term of terms) {
    const counts = rows.map((entry) => [entry, entry.words.filter((word) => term.has(word)).length]);
    const holders = counts.filter(([, count]) => count);
    const rarity = Math.log(1 + (rows.length - holders.length + 0.5) / (holders.length + 0.5));
    for (const [entry, count] of holders) {
      const weight = count / (count + 0.3 + (0.9 * entry.words.length) / usualLength);
      scores.set(entry, (scores.get(entry) ?? 0) + 1000 + rarity * weight);
    }
  }
  return [...scores.keys()].sort((one, other) => scores.get(other) - scores.get(one));
}

function withMarks(row, terms) {
  const copy = row.cloneNode(true);
  for (const part of all(".row > :is(strong, .words), .row code", copy)) {
    for (const node of [...part.childNodes].filter((each) => each.nodeType === Node.TEXT_NODE)) {
      const pieces = node.data.split(new RegExp(`(${WORD.source})`, "u")).map((textContent) => {
        const isHit = terms.some((term) => term.has(plain(textContent)));
        return isHit ? Object.assign(document.createElement("mark"), { textContent }) : textContent;
      });
      node.replaceWith(...pieces);
    }
  }
  return copy;
}

function filter(showing = STEP) {
  most = showing;
  const { q, since, until, state, ...labels } = Object.fromEntries(new FormData(view));
  const typed = wordsOf(q);
  const telling = typed.filter((word) => !stopWords.has(word));
  const terms = (telling.length ? telling : typed).map(spellingsOf);
  const found = (q.trim() ? ranked(terms) : rows).filter(
    (entry) =>
      entry.state.includes(state || "current") && (!since || entry.date >= since) && (!until || entry.date <= until),
  );
  const has = (entry, [label, name]) => !name || entry[label].some((own) => own.toLowerCase() === name.trim().toLowerCase());
  const withLabels = (chosen) => found.filter((entry) => Object.entries(chosen).every((label) => has(entry, label)));
  for (const label of ["service", "category", "store"]) {
    const others = withLabels({ ...labels, [label]: "" });
    for (const option of all("option[data-name]", view.elements[label])) {
      const count = others.filter((entry) => has(entry, [label, option.value])).length;
      option.textContent = `${option.dataset.name} (${count.toLocaleString("en")})`;
    }
  }
  const shown = withLabels(labels);
  const page = shown.slice(0, most).map(({ row }) => (terms.length ? withMarks(row, terms) : row));
  document.getElementById("rows").replaceChildren(...page);
  document.getElementById("more").hidden = shown.length <= most;
  const count = `${shown.length.toLocaleString("en")} ${shown.length === 1 ? "entry" : "entries"}`;
  document.getElementById("count").textContent = terms.length && shown.length > 1 ? `${count}, the best first` : count;
  document.getElementById("nothing").hidden = shown.length > 0;
  document.getElementById("clear").hidden = !location.search;
}

view.addEventListener("input", ({ target }) => (remember(addressOf(view), target), filter()));
document.querySelector("#more button").addEventListener("click", () => filter(most + STEP));
view.addEventListener("submit", (event) => event.preventDefault());
for (const name of ["pageshow", "popstate"]) addEventListener(name, () => (showAddressIn(view), filter()));
