// Every question that waits for a person.

import { get } from "../api.js";
import { h, paint } from "../dom.js";
import { moment } from "../format.js";
import { keep, question } from "../forms.js";
import { empty, heading, taskLink } from "../parts.js";

export default async function (view) {
  const [cards, rest] = [h(".stack"), h("")];
  const card = (asked) => h("article.card",
    h("header", h(".row", taskLink(asked.task, asked.step), h("span.tag", asked.agent)), h("span.muted", `Asked ${moment(asked.since)}`)),
    question(asked.task, asked, () => refresh()));
  const refresh = await view.poll(async () => {
    const { questions, next } = await get("/ui/data/questions", view.query);
    keep(cards, questions, (asked) => `${asked.task}/${asked.step}`, card);
    paint(rest,
      !questions.length && h(".card", empty("Nobody is waiting for you", "A question appears here when an agent returns ", h("code", "ask(…)"), ".")),
      h(".row", view.query.skip && h("a.button", { href: "/ui/inbox" }, "Oldest"), next && h("a.button", { href: view.href({ skip: next }) }, "Newer")));
  }, () => 2);
  return h(".page.narrow", heading("Inbox", "Questions that wait for a person, oldest first."), cards, rest);
}
