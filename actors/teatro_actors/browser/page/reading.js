// Reads a page. This and its neighbours run in an isolated world, whose names the page's scripts cannot reach.
const UNSHOWN = new Set(["script", "style", "noscript", "template", "head", "datalist", "title", "desc"]);
const TAG_ROLES = { button: "button", select: "select", textarea: "textbox", summary: "button" };
const INPUT_ROLES = { text: "textbox", submit: "button", reset: "button", button: "button", image: "button" };
const CONTROL_ROLES =
  /^(button|link|checkbox|radio|switch|tab|option|treeitem|combobox|textbox|searchbox|slider|spinbutton|menuitem\w*)$/;
const MAX_NAME_LENGTH = 80;
const PASSWORD_WORDS = /pass(word|phrase|code|wort)|mot de passe|contraseña|senha|wachtwoord|пароль|密[码碼]|パスワード|비밀번호/i;
const MIN_MASKED_PASSWORD = 6; // a shorter one would be found in ordinary words

const elements = new Map();
const refs = new WeakMap();
const passwords = (globalThis[Symbol.for("passwords")] ??= new Set()); // it outlives a reconnection
let lastRef = 0;

/** A failure that is worded for the model. */
class Refusal extends Error {}

const squeeze = (text) => (text ?? "").replace(/\s+/g, " ").trim();
const isFrame = (element) => element.localName === "iframe" || element.localName === "frame";
const styleOf = (element) => element.ownerDocument.defaultView.getComputedStyle(element);
const isShown = (element) => element.checkVisibility({ visibilityProperty: true });
const isDisabled = (element) => element.matches(":disabled, [aria-disabled=true]");

function refOf(element) {
  if (!refs.has(element)) {
    refs.set(element, `e${++lastRef}`);
    elements.set(refs.get(element), new WeakRef(element));
  }
  return refs.get(element);
}

/** By its label, or by the button beside it that would hide it again. An empty field has nothing to give away. */
function isLabelledAsPassword(field) {
  if (field.type !== "text" || !field.value) return false;
  const hides = (button) => /hide/i.test(nameOf(button)) && PASSWORD_WORDS.test(nameOf(button));
  const isOnlyField = field.parentNode.querySelectorAll("input").length === 1;
  if (isOnlyField && [...field.parentNode.querySelectorAll("button, [role=button]")].some(hides)) return true;
  return PASSWORD_WORDS.test(nameOf(field, [...field.labels]));
}

/** "Show password" changes a field's type or puts a twin in its place, and may have been pressed before we came. */
function isPassword(field) {
  const isMasked = (styleOf(field).webkitTextSecurity || "none") !== "none";
  const isDeclared = ["type", "autocomplete"].some((name) => /password/i.test(field.getAttribute(name)));
  const isNamed = field.type === "text" && /passw(or)?d|passphrase|pwd|\bpass\b/i.test(`${field.name} ${field.id}`);
  const standsFor = (other) => other.value === field.value && (field.type === "hidden" || !isShown(other));
  const isTwin = field.value && passwords.values().some(standsFor);
  if (isMasked || isDeclared || isNamed || isTwin || isLabelledAsPassword(field)) passwords.add(field);
  return passwords.has(field);
}

const notePasswords = (root) => root.querySelectorAll("[type=password]").forEach(isPassword);

/** A page may also print what a password field holds, as text or in an attribute. */
function withoutPasswords(text) {
  const values = [...passwords].map(({ value }) => value ?? "").filter((value) => value.length >= MIN_MASKED_PASSWORD);
  for (const value of values.sort((one, other) => other.length - one.length)) {
    const inHtml = value.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
    for (const form of [value, inHtml, inHtml.replaceAll('"', "&quot;")]) text = text.replaceAll(form, "[a password]");
  }
  return text;
}

/** As they are rendered: through shadow roots, slots and the frames of this origin. */
function childrenOf(element) {
  if (element.shadowRoot) return element.shadowRoot.childNodes;
  if (isFrame(element)) return [element.contentDocument?.documentElement].filter(Boolean);
  if (element.localName === "details" && !element.open) return element.querySelectorAll(":scope > summary");
  const assigned = element.localName === "slot" ? element.assignedNodes() : [];
  return assigned.length ? assigned : element.childNodes;
}

/** The document, and each shadow root and frame of this origin in it. */
function* roots(root = document) {
  yield root;
  for (const element of root.querySelectorAll("*")) {
    const inner = element.shadowRoot ?? (isFrame(element) && element.contentDocument);
    if (inner) yield* roots(inner);
  }
}

function roleOf(element, style, inheritsPointer) {
  const [tag, role] = [element.localName, element.getAttribute("role")];
  if (tag === "input" && isPassword(element)) return "password";
  if (CONTROL_ROLES.test(role)) return role;
  if (tag === "input") return INPUT_ROLES[element.type] ?? element.type;
  if (tag === "a" && element.hasAttribute("href")) return "link";
  if (Object.hasOwn(TAG_ROLES, tag)) return TAG_ROLES[tag];
  if (element.isContentEditable && !element.parentElement?.isContentEditable) return "textbox";
  if (tag === "label" && element.control) return isShown(element.control) ? "" : roleOf(element.control, style);
  const reacts = element.hasAttribute("onclick") || (element.hasAttribute("tabindex") && element.tabIndex >= 0);
  return reacts || (style.cursor === "pointer" && !inheritsPointer) ? "clickable" : "";
}

function wordsIn(node) {
  if (node.nodeType === Node.TEXT_NODE) return node.data;
  if (node.nodeType !== Node.ELEMENT_NODE || node.matches("script, style, select, textarea")) return "";
  const { display } = styleOf(node);
  if (display === "none") return "";
  const label = node.getAttribute("aria-label") ?? node.getAttribute("alt");
  const words = label ?? Array.from(childrenOf(node), wordsIn).join("");
  return display === "inline" && label === null ? words : ` ${words} `;
}

/** By field. Asking each field for its `labels` would search the whole page each time. */
function allLabels() {
  return Map.groupBy([...roots()].flatMap((root) => [...root.querySelectorAll("label")]), (label) => label.control);
}

function nameOf(element, labels = []) {
  const labellers = (element.getAttribute("aria-labelledby") ?? "").split(/\s+/);
  const isField = element.matches("input, select, textarea") || element.isContentEditable;
  const candidates = [
    () => labellers.map((id) => element.getRootNode().getElementById(id)).filter(Boolean).map(wordsIn).join(" "),
    () => element.getAttribute("aria-label"),
    () => labels.map(wordsIn).join(" "),
    () => (isField || isFrame(element) ? "" : wordsIn(element)),
    () => (element.localName === "input" && INPUT_ROLES[element.type] === "button" ? element.value || element.type : ""),
    ...["placeholder", "title", "name"].map((name) => () => element.getAttribute(name)),
  ];
  return candidates.values().map((candidate) => squeeze(candidate())).find(Boolean) ?? "";
}

function statesOf(element) {
  const field = element.localName === "label" ? (element.control ?? element) : element;
  const says = (name) => field.getAttribute(`aria-${name}`) === "true";
  const states = {
    checked: field.checked || says("checked") || says("pressed"),
    selected: says("selected"),
    expanded: says("expanded") || (field.localName === "summary" && field.parentElement?.open),
    disabled: isDisabled(field),
    required: field.required,
    invalid: says("invalid") || field.matches(":user-invalid"),
    filled: passwords.has(field) && field.value,
  };
  return Object.keys(states).filter((name) => states[name]);
}

/** Values are never cut or escaped here, or the redactor would not recognise a secret in them. */
function valueOf(element) {
  if (element.localName === "select") return Array.from(element.selectedOptions, (option) => option.label).join(", ");
  if (!element.matches("input, textarea") || isPassword(element)) return "";
  return /^(checkbox|radio|submit|reset|button|image)$/.test(element.type) ? "" : element.value;
}

function controlLine(element, role, name) {
  const value = valueOf(element);
  return [refOf(element), role, ...statesOf(element), name && `"${name}"`, value && `→ ${value}`].filter(Boolean).join(" ");
}

/** The page's lines in reading order, each with its element. With `controls`, each control has a line of its own. */
function linesOf(start, controls) {
  const [lines, labels] = [[], controls && allLabels()];
  let [run, prefix, owner] = ["", "", null];
  const add = (text, element, role) => lines.push({ text, element, role });
  const flush = () => {
    const text = run.trim().replace(/^(\| *)+/, "").replace(/ *\|$/, "");
    if (text) add(prefix + text, owner);
    run = "";
  };

  function visit(element, muted, inheritsPointer) {
    const tag = element.localName;
    if (UNSHOWN.has(tag)) return;
    const style = styleOf(element);
    if (style.display === "none") return;
    const isVisible = style.visibility === "visible";
    const isCell = style.display === "table-cell";
    const isBlock = tag === "br" || !(isCell || /^(inline|contents|ruby)/.test(style.display));
    if (isBlock) flush();
    if (isCell) run += " | ";
    const role = controls && isVisible && !isFrame(element) && roleOf(element, style, inheritsPointer);
    if (role && !(role === "clickable" && muted)) {
      flush();
      const name = nameOf(element, labels.get(element));
      const isContainer = role === "clickable" && name.length > MAX_NAME_LENGTH;
      add(controlLine(element, role, isContainer ? "" : name), element, role);
      if (tag === "select") add(`options: ${Array.from(element.options, (option) => option.label).join(" | ")}`);
      muted ||= !isContainer && !element.isContentEditable;
    } else if (isFrame(element) && !element.contentDocument && isVisible && controls) {
      flush();
      add(`${refOf(element)} frame of another site, outline it by this ref "${nameOf(element)}"`, element, "frame");
    } else if (tag === "img" && element.alt && isVisible && !muted) {
      [run, owner] = [`${run} [image: ${squeeze(element.alt)}] `, element];
    }
    if (tag === "select" || tag === "textarea") return;
    muted ||= controls && tag === "label" && Boolean(element.control);
    const level = /^h([1-6])$/.exec(tag)?.[1];
    if (level) prefix = `${"#".repeat(level)} `;
    const keepsSpace = style.whiteSpaceCollapse !== "collapse";
    for (const child of childrenOf(element)) {
      if (child.nodeType === Node.ELEMENT_NODE) visit(child, muted, style.cursor === "pointer");
      else if (child.nodeType === Node.TEXT_NODE && isVisible && !muted) {
        const text = keepsSpace ? child.data : child.data.replace(/\s+/g, " ");
        run += run.endsWith(" ") && !keepsSpace ? text.trimStart() : text;
        if (text.trim()) owner = element;
      }
    }
    if (isBlock || level) flush();
    if (level) prefix = "";
  }

  notePasswords(document);
  if (!controls) document.querySelectorAll("input").forEach(isPassword); // an outline meets each field anyway
  if (start) visit(start, false, false);
  flush();
  return lines;
}

/** The copy lives in a document with no window, where nothing loads or runs. */
function htmlOf(element) {
  for (const root of roots()) notePasswords(root);
  const copy = document.implementation.createHTMLDocument().importNode(element, true);
  const fieldsOf = (root) => [root, ...root.querySelectorAll("input, textarea, [type=password]")];
  const copies = fieldsOf(copy);
  fieldsOf(element).forEach((field, index) => {
    if (!isPassword(field)) return;
    copies[index].removeAttribute("value");
    copies[index].replaceChildren();
  });
  // Components and frameworks mirror a field into attributes of their own.
  const secrets = new Set(passwords.values().map(({ value }) => value).filter(Boolean));
  for (const each of secrets.size ? [copy, ...copy.querySelectorAll("*")] : []) {
    for (const { name, value } of [...each.attributes]) {
      if (/value|model/.test(name) && secrets.has(value)) each.removeAttribute(name);
    }
  }
  return copy.outerHTML;
}
