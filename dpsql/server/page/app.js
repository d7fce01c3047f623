// Signing in and out. Each view is made afresh from its template, so none outlives its token.

import { Api } from "./api.js";
import { byId, fill } from "./dom.js";
import { printable } from "./text.js";
import { openWorkspace } from "./workspace.js";

const KEY = `dpsql token for ${location.pathname}`; // a proxy may put several servers on one origin
const TOKEN = /^[!-~]{1,200}$/;

let api = null;

addEventListener("hashchange", () => signInFromAddress());
if (!signInFromAddress()) {
  const kept = stored((storage) => storage.getItem(KEY));
  if (kept) signIn(kept);
  else signOut();
}

function signInFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return false;
  history.replaceState(null, "", location.pathname + location.search);
  signIn(token);
  return true;
}

async function signIn(token) {
  if (!TOKEN.test(token)) return signOut("That is not a token. Paste it whole, with no spaces.");
  api?.close();
  api = new Api(token, signOut);
  let schema, budget;
  try {
    [schema, budget] = await Promise.all([api.schema(), api.budget()]);
  } catch (problem) {
    return signOut(problem.message);
  }
  stored((storage) => storage.setItem(KEY, token));
  show("signed-in");
  byId("sign-out").addEventListener("click", () => signOut());
  openWorkspace(api, schema, budget);
}

function signOut(message = "") {
  api?.close();
  stored((storage) => storage.removeItem(KEY));
  show("signed-out");
  byId("sign-in").addEventListener("submit", (event) => {
    event.preventDefault();
    signIn(byId("token").value.trim());
  });
  fill(byId("sign-in-problem"), printable(message, { lines: true }));
  byId("token").focus();
}

function show(template) {
  fill(byId("view"), byId(template).content.cloneNode(true));
}

/** Where the browser forbids storage, the token lasts until the page is loaded again. */
function stored(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}
