// The attempts at one goal side by side, with the best first. Each column has its checks, its answer and its diffs.
/** @import { Attempt } from "protocol" */
import { api } from "../api.js";
import { dollars, fill, h, icon, messageOf, onChange, withCode } from "../dom.js";
import { redraw } from "../redraw.js";
import { addressOf } from "./address.js";
import { Diffs } from "./diffs.js";
import { counted, countsOf } from "./rows.js";
import { worktreeButtons } from "./worktree.js";

/** @type {Record<string, string[]>} */
const CHECKS = { passed: ["done", "check"], failed: ["failed", "close"] };

const isLive = (/** @type {Attempt} */ { status }) => ["running", "waiting"].includes(status);

export class Attempts {
  element = h(".attempts");
  /** @type {Map<number, Column>} */
  #columns = new Map();
  #session;

  /** @param {number} session */
  constructor(session) {
    this.#session = session;
  }

  /** Returns whether any still runs. A column stays where it first stood, even if the ranking changes. */
  async refresh() {
    const attempts = await api("GET /v1/sessions/{session}/attempts", { session: this.#session });
    if (!attempts.length) throw new Error("This session is not one of several attempts.");
    for (const attempt of attempts) {
      const column = this.#columns.get(attempt.sessionId) ?? new Column(attempt, () => this.refresh());
      if (!this.#columns.has(attempt.sessionId)) this.element.append(column.element);
      this.#columns.set(attempt.sessionId, column);
      column.show(attempt, attempt === attempts[0] && attempt.passed);
    }
    return attempts.some(isLive);
  }
}

class Column {
  #facts = h(".facts");
  #actions = h(".actions");
  #buttons;
  #diffs;
  #session;

  /**
   * @param {Attempt} attempt
   * @param {() => void} onEnd
   */
  constructor({ sessionId: session, id }, onEnd) {
    this.#session = session;
    this.#buttons = worktreeButtons(session, { name: id, isAttempt: true, onEnd });
    this.#diffs = new Diffs(session, `Changes of ${id}`, { onStale: () => this.#load() });
    this.element = h("section.attempt", { "aria-label": id }, h("header", {}, this.#facts, this.#actions), this.#diffs.element);
  }

  show = onChange((/** @type {Attempt} */ attempt, /** @type {boolean} */ isBest) => {
    const { id, model, status, checks, files, usage, final, error, editedTests, weakenedTests } = attempt;
    const checked = checks.map((check) => {
      const [mark, picture] = CHECKS[check.status] ?? ["staged", "dash"];
      return h("li", {}, h(`span.mark.${mark}`, { role: "img", "aria-label": check.status.replace("_", " ") }, icon(picture)), h("code", {}, check.command));
    });
    const state = status === "waiting" ? h("a.badge", { href: `#/session/${this.#session}` }, "Waits for you") : h("span.tag", {}, status);
    const answer = error || final;
    redraw(
      this.#facts,
      h("h2", {}, h("span", {}, model), isBest && h("span.tag.is-best", {}, "Best"), state),
      h("p.quiet", {}, [id, counted(files, "file"), usage.costUsd && dollars(usage.costUsd)].filter(Boolean).join(" · "), countsOf([attempt])),
      h("ul", {}, checked.length ? checked : h("li.quiet", {}, isLive(attempt) ? "No checks yet" : "No checks ran")),
      weakenedTests.length > 0 && h("p.problem", {}, `Removes or switches off tests in ${weakenedTests.join(", ")}`),
      editedTests.length > 0 && h("p.quiet", {}, `Changes existing tests in ${editedTests.join(", ")}`),
      answer && h("details", {}, h("summary", { "data-key": "answer" }, icon("chevron"), h("span", {}, withCode(answer.slice(0, 200)))), h("p", {}, withCode(answer))),
    );
    this.#load();
  });

  async #load() {
    const session = this.#session;
    try {
      const list = await api("GET /v1/changes", { session });
      this.#diffs.show(list, list.branch ? "It has changed nothing." : "");
      const review = h("a", { href: addressOf(session, "pending") }, "Review");
      if (!(list.branch && this.#buttons[0].isConnected)) fill(this.#actions, list.branch && [review, this.#buttons]);
    } catch (error) {
      fill(this.#actions, h("p.problem", { role: "alert" }, withCode(messageOf(error))), h("button", { onclick: () => this.#load() }, "Try again"));
    }
  }
}
