// What the page does beyond plain links and forms: results as you type, parts that take time, and keys.
// The server renders every page whole. This script fetches the same pages, and swaps parts of them.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function addressOf(form) {
  const query = String(new URLSearchParams([...new FormData(form)].filter(([, value]) => value)));
  return location.pathname + (query && `?${query}`);
}

// A run of typing is one step back, and so is each choice of a filter.
let typedIn = null;
function remember(address, control) {
  if (address !== location.pathname + location.search) {
    history[control && control === typedIn ? "replaceState" : "pushState"](null, "", address);
    typedIn = control?.matches("select") ? null : control;
  }
}

function showAddressIn(form) {
  const query = new URLSearchParams(location.search);
  for (const control of all("[name]:not([type=hidden])", form)) control.value = query.get(control.name) ?? "";
  typedIn = null;
}

async function load(address, signal) {
  const response = await fetch(address, { signal });
  const text = await response.text();
  if (!response.headers.get("Content-Type").includes("html")) throw new RangeError(text);
  return new DOMParser().parseFromString(text, "text/html");
}

function tell(error) {
  const silent = "The server does not answer. Run budmem ui again, and open the address that it prints.";
  const textContent = error instanceof RangeError ? error.message : silent;
  const notice = Object.assign(document.createElement("p"), { className: "notice error", textContent });
  if (error.name !== "AbortError") document.getElementById("notices").replaceChildren(notice);
}

for (const form of all("form[data-live]")) {
  let asking, timer;
  const refresh = async () => {
    asking?.abort();
    asking = new AbortController();
    const page = await load(location.href, asking.signal);
    if (!page.getElementById(form.id)) throw new RangeError(page.querySelector(".error").textContent);
    for (const { id } of all("[data-part], #notices")) {
      const part = document.getElementById(id);
      part.replaceChildren(...page.getElementById(id).childNodes);
      // A filter's options come with new counts, and moving them loses the choice.
      if (part.options) part.value = [...part.options].find((each) => each.defaultSelected)?.value ?? "";
    }
    document.title = page.title;
  };
  const ask = (control) => {
    clearTimeout(timer);
    // The server drops the connection of a longer address, which would look as if it had stopped.
    if (addressOf(form).length > form.dataset.mostBytes - 10_000) {
      return tell(new RangeError("This is too large to try. Paste a part of it, or name its branch."));
    }
    timer = setTimeout(() => (remember(addressOf(form), control), refresh().catch(tell)), 100);
  };
  form.addEventListener("input", ({ target }) => ask(target));
  form.addEventListener("submit", (event) => (event.preventDefault(), ask(null)));
  addEventListener("popstate", () => (showAddressIn(form), refresh().catch(tell)));
}

async function complete(part) {
  while (part.hasAttribute("data-pending")) {
    const page = await load(part.dataset.pending || location.href);
    const fresh = page.getElementById(part.id);
    if (!fresh) throw new RangeError(page.querySelector(".error").textContent);
    if (!fresh.isEqualNode(part)) {
      const focused = part.contains(document.activeElement) && document.activeElement.id;
      const first = fresh.querySelector("[autofocus]");
      first?.removeAttribute("autofocus");
      part.replaceWith(fresh);
      part = fresh;
      (document.getElementById(focused) ?? first)?.focus();
    }
    await new Promise((done) => setTimeout(done, 500));
  }
}
for (const part of all("[data-pending]")) complete(part).catch(tell);

// A guard's form shows how the guard would have fared on recent commits. A replay takes a while, so
// only one is asked for at a time, and then another if the patterns have changed meanwhile.
for (const part of all("[data-replay]")) {
  const fields = all("textarea", part.parentElement);
  const patterns = () => String(new URLSearchParams(fields.filter((each) => each.value.trim()).map((each) => [each.name, each.value])));
  let shown = "", isAsking = false, timer;
  const replay = async () => {
    if (isAsking) return;
    isAsking = true;
    try {
      while (shown !== patterns()) {
        shown = patterns();
        part.replaceChildren(Object.assign(document.createElement("p"), { className: "notice", textContent: "Trying it on the latest commits…" }));
        const page = await load(`${part.dataset.replay}&${shown}`);
        part.replaceChildren(...(page.getElementById("replay")?.children ?? all(".error", page)));
      }
    } catch {
      part.replaceChildren(); // saving says what is wrong with the server
    }
    isAsking = false;
  };
  part.parentElement.addEventListener("input", () => (clearTimeout(timer), (timer = setTimeout(replay, 700))));
  replay();
}

// A second press must not answer the next question too.
let sent = false;
addEventListener("pageshow", () => (sent = false));
addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (sent) return event.preventDefault();
  if (form.hasAttribute("data-editor") && !checked) {
    event.preventDefault();
    sendDraft(form, event.submitter);
    return;
  }
  sent = true;
});

// A draft that is too large, or that no server would receive, stays in its form.
// Sending it would put an error page in its place.
let checked = false;
async function sendDraft(form, button) {
  const reveal = (id) => Object.assign(document.getElementById(id), { hidden: false }).focus();
  const size = String(new URLSearchParams(new FormData(form))).length;
  if (size > form.dataset.mostBytes - 10_000) return reveal("too-large");
  try {
    await fetch("/static/icon.svg");
  } catch {
    return reveal("no-server");
  }
  checked = true;
  form.requestSubmit(button);
  checked = false;
}

function move(step) {
  const items = all("[data-item]");
  const at = items.indexOf(document.activeElement.closest("[data-item]"));
  const next = items[at < 0 ? 0 : at + step];
  if (next) {
    next.focus({ preventScroll: true });
    next.scrollIntoView({ block: "nearest" });
  } else {
    document.querySelector(`a[rel=${step > 0 ? "next" : "prev"}]`)?.click();
  }
}

// A key presses a control of the item that has the focus, or else one of the page's own.
addEventListener("keydown", (event) => {
  const { key, target } = event;
  const item = target.closest("[data-item]");
  if (key === "Enter" && (event.ctrlKey || event.metaKey)) return target.form?.requestSubmit();
  if (event.isComposing || event.metaKey || event.ctrlKey !== event.altKey) return; // both together are AltGr
  if (target.matches("textarea, select, input:not([type=radio], [type=checkbox])")) {
    if (key === "Escape") item?.focus();
    if (key === "ArrowDown" && target.type === "search") (event.preventDefault(), move(1));
    return;
  }
  const step = { j: 1, k: -1, ...(target.matches(".row") && { ArrowDown: 1, ArrowUp: -1 }) }[key];
  const control = all("[data-key]").find(
    (each) => each.dataset.key === key && [item, null].includes(each.closest("[data-item]")),
  );
  if (!step && !control) return;
  event.preventDefault();
  if (step) move(step);
  else if (!event.repeat) (control.focus(), control.click());
});

if (matchMedia("(max-width: 50rem)").matches) for (const each of all("[data-folds]")) each.open = false;
if (location.hash) document.getElementById(location.hash.slice(1))?.focus();
