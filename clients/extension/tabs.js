// What the bridge may ask of the browser. Only these commands pass, and only to tabs that it has attached.
const COMMANDS = new Set([
  ...["Page.enable", "Page.getFrameTree", "Page.navigate", "Page.createIsolatedWorld", "Page.captureScreenshot"],
  ...["Page.handleJavaScriptDialog", "Runtime.evaluate", "Runtime.callFunctionOn", "DOM.describeNode"],
  ...["Input.dispatchMouseEvent", "Input.dispatchKeyEvent", "Network.enable", "Emulation.setFocusEmulationEnabled"],
  ...["Fetch.enable", "Fetch.continueRequest", "Fetch.failRequest"],
]);
const AUTO_ATTACH = { autoAttach: true, waitForDebuggerOnStart: false, flatten: true, filter: [{ type: "iframe" }] };

/** By tab: the sessions of its frames that run in other processes, by frame. */
const attached = new Map();

export const requests = {
  async tabs() {
    const [all, [front]] = await Promise.all([chrome.tabs.query({}), chrome.tabs.query({ active: true, lastFocusedWindow: true })]);
    return all.map(({ id, url, title }) => ({ id, url: url ?? "", title: title ?? "", active: id === front?.id }));
  },

  async open() {
    const hasWindow = (await chrome.windows.getAll({ windowTypes: ["normal"] })).length > 0;
    const blank = { url: "about:blank" };
    return (hasWindow ? await chrome.tabs.create(blank) : (await chrome.windows.create(blank)).tabs[0]).id;
  },

  async show({ tab }) {
    await chrome.tabs.update(tab, { active: true });
  },

  async attach({ tab }) {
    if (attached.has(tab)) return;
    await chrome.debugger.attach({ tabId: tab }, "1.3");
    attached.set(tab, new Map());
    await chrome.debugger.sendCommand({ tabId: tab }, "Target.setAutoAttach", AUTO_ATTACH);
  },

  async detach({ tab }) {
    attached.delete(tab);
    await chrome.debugger.detach({ tabId: tab });
  },

  send({ tab, process, method, parameters }) {
    const sessionId = process ? attached.get(tab)?.get(process) : undefined;
    if (!COMMANDS.has(method)) throw new Error(`${method} is not allowed.`);
    if (!attached.has(tab) || (process && !sessionId)) throw new Error("That page has gone.");
    return chrome.debugger.sendCommand({ tabId: tab, sessionId }, method, parameters);
  },
};

/** Also from the tabs that an earlier life of this worker held. Those of other debuggers refuse, and stay as they are. */
export async function detachAll() {
  attached.clear();
  const targets = (await chrome.debugger.getTargets()).filter((target) => target.attached && target.tabId);
  await Promise.allSettled(targets.map(({ tabId }) => chrome.debugger.detach({ tabId })));
}

export function watchTabs({ onEvent, onCancel }) {
  chrome.debugger.onEvent.addListener((source, event, parameters) => {
    if (event === "Target.attachedToTarget") {
      const { sessionId, targetInfo } = parameters;
      attached.get(source.tabId)?.set(targetInfo.targetId, sessionId);
      chrome.debugger.sendCommand({ tabId: source.tabId, sessionId }, "Target.setAutoAttach", AUTO_ATTACH).catch(() => {});
    } else if (event === "Fetch.requestPaused") {
      // The bridge checks a document's address against the rules. Its cookies and body stay in the browser.
      const { requestId, frameId, redirectedRequestId, request } = parameters;
      onEvent(source.tabId, event, { requestId, frameId, redirectedRequestId, request: { url: request.url } });
    } else if (!source.sessionId) {
      // A request's address, headers and body stay in the browser.
      const { requestId, type } = parameters;
      onEvent(source.tabId, event, event.startsWith("Network.") ? { requestId, type } : parameters);
    }
  });
  chrome.debugger.onDetach.addListener(({ tabId }, reason) => {
    attached.delete(tabId);
    onEvent(tabId, "detached");
    if (reason === "canceled_by_user") onCancel();
  });
}
