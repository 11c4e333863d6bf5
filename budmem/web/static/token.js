// Lets bookmarks, old tabs and open forms outlive a restart of the server, which changes the token.
// The latest token is kept in localStorage. Unlike a cookie, that belongs to one port and is never sent.
"use strict";

function withLatestToken(address) {
  const url = new URL(address);
  const token = localStorage.getItem("token");
  if (token) url.searchParams.set("token", token);
  return url.href;
}

const { token: acceptedToken, retry } = document.documentElement.dataset;
if (acceptedToken) localStorage.setItem("token", acceptedToken);

// The server sets data-retry on its refusal, unless another site or port led the browser here.
const tokenInAddress = new URLSearchParams(location.search).get("token");
if (retry !== undefined && localStorage.getItem("token") !== null && localStorage.getItem("token") !== tokenInAddress) {
  location.replace(withLatestToken(location.href));
}

addEventListener("submit", ({ target: form, submitter }) => {
  if (!form.hasAttribute("data-editor")) return;
  form.action = withLatestToken(form.action);
  if (submitter?.hasAttribute("formaction")) submitter.formAction = withLatestToken(submitter.formAction);
});
