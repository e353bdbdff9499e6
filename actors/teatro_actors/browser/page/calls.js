// What the bridge may call. A target is { ref } or { selector }, and null stands for the whole page.
const MAX_TEXT_LENGTH = 4_000_000;
const CONSOLE_TOKEN = "teatro.token";

const scopeOf = (target) => (target ? find(target) : document.documentElement);
const joined = (lines) => lines.map(({ text }) => text).join("\n");

function holdsConsoleToken() {
  try {
    return localStorage.getItem(CONSOLE_TOKEN) !== null;
  } catch {
    return false; // storage is blocked for this page
  }
}

const calls = {
  origin: () => location.origin,
  outline: (target) => joined(linesOf(scopeOf(target), true)),
  outlineAfter: (pause) => calls[pause]().then(() => calls.outline(null)),
  text: (target) => joined(linesOf(scopeOf(target), false)),
  html: (target) => htmlOf(scopeOf(target)),
  isShown: (target) => [search(target)].some((element) => element && isShown(element)),
  isForeignFrame: (target) => [search(target)].some((element) => element && isFrame(element) && !element.contentDocument),
  throughFrame: (target, point) => uncovered(find(target), outOfFrame(find(target), point)),
  scene: () => scene().join("\n"),
  faults: () => faults().join("\n"),
  ...{ pointAt, focus, type, choose, scroll, nextTask, nextFrame },
};

return {
  search,
  /** `floor` is the highest ref that this tab has given out, so that an old ref never names a new page's element. */
  async call(name, floor, parameters) {
    lastRef = Math.max(lastRef, floor);
    try {
      if (holdsConsoleToken()) throw new Refusal("This is Teatro's own console, where an agent could approve its own calls.");
      let value = await calls[name](...parameters);
      if (typeof value === "string" && name !== "origin") value = withoutPasswords(value);
      if (typeof value === "string") value = value.slice(0, MAX_TEXT_LENGTH).toWellFormed();
      return { value, lastRef, url: location.href, title: withoutPasswords(document.title).toWellFormed() };
    } catch (error) {
      if (error instanceof Refusal) return { refusal: error.message.toWellFormed(), lastRef };
      throw error;
    }
  },
};
