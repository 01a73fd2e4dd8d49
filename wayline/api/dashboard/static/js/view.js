// The life of one view: its address, and the readings that keep it current until it is left.

import { address } from "./api.js";

export function go(href) {
  history.pushState(null, "", href);
  dispatchEvent(new PopStateEvent("popstate"));
}

export class View {
  #leaving = new AbortController();
  signal = this.#leaving.signal;
  query = Object.fromEntries(new URLSearchParams(location.search));

  /** `report` is told of every later reading: its error, or nothing. */
  constructor(report) {
    this.report = (error) => this.signal.aborted || report(error);
  }

  leave() {
    this.#leaving.abort();
  }

  href(changes) {
    return address(location.pathname, { ...this.query, ...changes });
  }

  /** Change the address without drawing the view anew. */
  remember(changes) {
    Object.assign(this.query, changes);
    history.replaceState(null, "", this.href());
  }

  /** Read now, and again `seconds()` after each reading. Resolves to a function that asks for a reading at once. */
  async poll(read, seconds) {
    let timer, reading, again;
    const later = (wait) => (timer = setTimeout(() => (document.hidden ? later(1) : refresh()), wait * 1000));
    const refresh = async () => {
      if (this.signal.aborted) return;
      if (reading) return void (again = true);
      clearTimeout(timer);
      [reading, again] = [true, false];
      const began = performance.now();
      await read().then(() => this.report(), this.report);
      // A rest as long as the reading keeps a busy task's page from occupying the API.
      await new Promise((resolve) => setTimeout(resolve, Math.max(performance.now() - began, 50)));
      reading = false;
      later(again ? 0 : seconds());
    };
    await read();
    later(seconds());
    return refresh;
  }
}
