// Failed tasks, grouped by cause.

import { get, may } from "../api.js";
import { h, paint } from "../dom.js";
import { count, plural } from "../format.js";
import { actOnAll, confirmCancel } from "../forms.js";
import { button, empty, heading, meter, taskLink, when } from "../parts.js";

const [CAUSES, LINKS] = [50, 6];

export default async function (view) {
  const root = h(".page");
  const cause = ({ tasks, ...error }, total) => h("article.cause", { key: `${error.agent} ${error.type}` },
    h(".tally", h("strong", count(tasks.length)), meter(tasks.length / total, "failed")),
    h(".stack.tight",
      h("p", h("strong", error.type), error.agent && [" in ", h("strong", error.agent)], " ", h("span.tag", error.kind), h("span.muted", " · last ", when(error.at))),
      h("pre.prose", error.message),
      h(".row", tasks.slice(0, LINKS).map((id) => taskLink(id)), tasks.length > LINKS && h("span.muted", `and ${count(tasks.length - LINKS)} more`))),
    may("operate") && h(".row",
      button(`Retry ${tasks.length}`, () => actOnAll("retry", tasks).then(refresh)),
      button("Cancel", () => confirmCancel(tasks, refresh), "danger")));
  const refresh = await view.poll(async () => {
    const { causes, tasks, more } = await get("/ui/data/failures");
    const scope = `${more ? "The newest " : ""}${plural(tasks, "failed task")}, by cause. A retry resumes at the step that failed.`;
    paint(root, heading("Failures", tasks ? scope : "Failed tasks, by cause."), h(".card",
      causes.slice(0, CAUSES).map((each) => cause(each, tasks)),
      causes.length > CAUSES && h("footer", h("a", { href: "/ui/tasks?status=failed" }, `${plural(causes.length - CAUSES, "rarer cause")}: see all failed tasks`)),
      !tasks && empty("Nothing has failed", "A task appears here when a step has run out of attempts and no ", h("code", "on_error"), " handles it.")));
  }, () => 3);
  return root;
}
