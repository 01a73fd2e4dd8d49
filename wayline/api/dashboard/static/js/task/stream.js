// A task's live stream. It is read with fetch, because EventSource cannot send the key.

import { request, taskPath } from "../api.js";
import { unfinished } from "../format.js";
import { parse } from "../json.js";

/** Calls `on.event` and `on.chunk`. A hidden tab lets go, since a browser has only six connections to a host. */
export async function follow(id, current, signal, on) {
  while (!signal.aborted) {
    if (unfinished(current()) && !document.hidden) {
      const hiding = new AbortController();
      document.addEventListener("visibilitychange", () => hiding.abort(), { signal: hiding.signal });
      // The page's own readings go on meanwhile, and they report an API that is away.
      await read(id, current().seq, AbortSignal.any([signal, hiding.signal]), on).catch(() => {});
      hiding.abort();
    }
    await new Promise((resolve) => setTimeout(resolve, 500));
  }
}

async function read(id, after, signal, on) {
  const response = await request(`${taskPath(id)}/events?after=${after}`, { signal, headers: { Accept: "text/event-stream" } });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part; !(part = await reader.read()).done; ) {
    const lines = part.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) {
      if (line.startsWith("id:")) on.event();
      else if (line.startsWith('data: {"type":"chunk"')) on.chunk(parse(line.slice(6)));
    }
  }
}
