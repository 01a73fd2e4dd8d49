// The frame around every page: which view an address names, the navigation, the key and the theme.

import { Problem, address, get, key, may, session } from "./api.js";
import { h, paint } from "./dom.js";
import { labelled } from "./fields.js";
import { count } from "./format.js";
import { form } from "./forms.js";
import failures from "./pages/failures.js";
import fleet from "./pages/fleet.js";
import inbox from "./pages/inbox.js";
import locks from "./pages/locks.js";
import routes from "./pages/routes.js";
import submit from "./pages/submit.js";
import task from "./pages/task.js";
import tasks from "./pages/tasks.js";
import { advice, button, empty } from "./parts.js";
import { View, go } from "./view.js";

const PAGES = { tasks: "Tasks", inbox: "Inbox", failures: "Failures", fleet: "Fleet", locks: "Locks", routes: "Routes" };
const VIEWS = { tasks, inbox, failures, fleet, locks, routes, submit };
const FLEET_WIDE = ["fleet", "locks", "routes"];
const [main, nav, search, tools, trouble] = ["main", "nav", "[role=search]", ".tools", "#trouble"].map((css) => document.querySelector(css));
let view, counts;

async function show() {
  view?.leave();
  document.querySelector("dialog")?.close();
  const current = (view = new View(report));
  const [name = "tasks", id] = location.pathname.split("/").slice(2).filter(Boolean);
  main.ariaBusy = "true";
  let content;
  try {
    session.caller ??= await get("/me");
    frame(name);
    if (!Object.hasOwn(VIEWS, name)) throw new Problem(404, "There is no page at this address. Choose one above.");
    document.title = `${id ? decodeURIComponent(id) : (PAGES[name] ?? "New task")} · Wayline`;
    const recount = async () => ((counts = await get("/ui/data/counts")), current === view && frame(name));
    content = await (name === "tasks" && id ? task(current, decodeURIComponent(id)) : VIEWS[name](current));
    current.poll(recount, () => 3).catch(current.report);
  } catch (error) {
    current.leave();
    content = error.status === 401 ? signIn(error) : refusal(error);
  }
  if (current !== view) return;
  // A filter draws its page anew, and must keep the keyboard.
  const filter = document.activeElement.closest("select[name]")?.name;
  main.replaceChildren(content);
  search.elements.search.value = current.query.search ?? "";
  main.ariaBusy = null;
  trouble.hidden = true;
  scrollTo(0, 0);
  (main.querySelector(`[autofocus], select[name="${filter}"]`) ?? main).focus({ preventScroll: true });
}

/** A wrong address stays wrong however often it is tried, so it gets a way out instead. */
function refusal(error) {
  const next = [404, 422].includes(error.status) ? h("a.button", { href: "/ui/tasks" }, "See all tasks") : button("Try again", show);
  return h(".card", empty(error.status === 404 ? "Not found" : "This page cannot be shown", advice(error.message), h("br"), next));
}

function report(error) {
  if (error?.status === 401) return show();
  trouble.hidden = !error;
  if (error) trouble.textContent = `${error.message} What you see may be out of date; this page keeps trying.`;
}

function frame(current) {
  const waiting = { inbox: counts?.questions, failures: counts?.failed };
  const link = ([name, title]) => h("a", { href: `/ui/${name}`, "aria-current": name === current && "page" },
    title, waiting[name] > 0 && h("span.pill", { class: name }, count(waiting[name]), waiting[name] >= counts.most && "+"));
  paint(nav, Object.entries(PAGES).filter(([name]) => !session.caller.agents || !FLEET_WIDE.includes(name)).map(link));
  paint(tools,
    h("button.quiet.theme", { "aria-label": "Switch between light and dark", title: "Light or dark", onclick: switchTheme }),
    key.get() && h("button.quiet", { title: `Signed in as ${session.caller.name}`, onclick: () => useKey(null) }, "Sign out"),
    may("submit") && h("a.button.primary", { href: "/ui/submit" }, "New task"));
}

function useKey(value) {
  key.set(value);
  session.caller = counts = null;
  return show();
}

function signIn(error) {
  const refused = key.get();
  key.set(null);
  session.caller = counts = null;
  paint(nav), paint(tools);
  const input = h("input", { type: "password", required: true, autofocus: true, pattern: "\\s*[!-~]+\\s*", "aria-label": "API key" });
  return h(".card.narrow.padded",
    h("h1", "Sign in"),
    h("p.muted", "This API needs a key. Make one with ", h("code", "wayline keys create"), "."),
    refused && h("p.refusal", { role: "alert" }, advice(error.message)),
    form("Sign in", labelled("API key", input, "It is kept until this tab closes."), () => useKey(input.value.trim())));
}

function switchTheme() {
  const dark = (localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light")) === "dark";
  document.documentElement.dataset.theme = localStorage.theme = dark ? "light" : "dark";
}

search.onsubmit = (event) => {
  event.preventDefault();
  go(address("/ui/tasks", { search: search.elements.search.value.trim() }));
};
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='/ui']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link.href);
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, textarea, select, dialog")) return;
  event.preventDefault();
  search.elements.search.select();
});
addEventListener("popstate", show);
document.documentElement.dataset.theme = localStorage.theme ?? "";
show();
