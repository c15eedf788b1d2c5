// Keeps a page up to date by asking for it again. What users wrote comes escaped from the server, or is set as text.

const pause = ms => new Promise(resume => setTimeout(resume, ms));
const away = new Set();

// repeat calls step until the page is left, but not while it is hidden. A step that returns true is followed by the next at once.
async function repeat(step, firstWait) {
  for (let wait = firstWait; ; ) {
    await pause(wait);
    while (document.hidden) await new Promise(shown => document.addEventListener("visibilitychange", shown, {once: true}));
    const start = performance.now();
    let hurry = false;
    try {
      hurry = await step();
      away.delete(step);
    } catch {
      away.add(step);
    }
    document.getElementById("away").hidden = away.size === 0;
    wait = hurry ? 0 : Math.min(10000, 1500 + 3 * (performance.now() - start));
  }
}

async function get(address) {
  const reply = await fetch(address, {signal: AbortSignal.timeout(60000)});
  if (reply.status === 401) location.reload();
  if (reply.status > 500 || reply.status === 401 || reply.status === 429) throw new Error(reply.statusText);
  return reply;
}

// load returns the main element of a page. An answer without one is a proxy's.
async function load(address) {
  const page = new DOMParser().parseFromString(await (await get(address)).text(), "text/html");
  const main = page.querySelector("main");
  if (!main) throw new Error("no page");
  return main;
}

// morph makes the children of a node like those of another. It changes no more than it must, so the focus and scrolling stay.
function morph(node, model) {
  let old = node.firstChild;
  for (const next of [...model.childNodes]) {
    const match = next.id ? [...node.children].find(child => child.id === next.id) : old?.id ? null : old;
    if (match?.nodeName !== next.nodeName) {
      node.insertBefore(next, old);
      continue;
    }
    while (next.id && old && old !== match) old = drop(old);
    old = match.nextSibling;
    update(match, next);
  }
  while (old) old = drop(old);
}

function drop(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function update(node, model) {
  if (node.isEqualNode(model)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = model.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) if (name !== "open" && !model.hasAttribute(name)) node.removeAttribute(name);
  for (const {name, value} of model.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  if (!node.matches("[data-part], [data-lines]")) morph(node, model);
}

const main = document.querySelector("main");

// A page stands still while its reader copies from it, or is asked to confirm: the question must stay about the same run.
const inUse = () => !getSelection().isCollapsed || main.querySelector(":popover-open, [aria-busy]");

// Two pages of different identities are not morphed into each other, since the script sets itself up only once.
const identity = page => `${page.dataset.page} ${page.querySelector("[data-lines]")?.dataset.lines}`;

if ("live" in main.dataset) {
  repeat(async () => {
    const next = await load(location.href);
    if (!next.dataset.page) throw new Error("a proxy's page");
    if (inUse()) return;
    if (identity(next) !== identity(main)) return location.reload();
    document.title = next.ownerDocument.title;
    morph(main, next);
  }, 1500);

  repeat(async () => {
    const part = main.querySelector("[data-part]");
    if (!part) return;
    const address = new URL(part.dataset.part, location), next = await load(address);
    for (const link of next.querySelectorAll("a")) link.href = new URL(link.getAttribute("href"), address);
    if (!inUse()) morph(part, next);
  }, 0);
}

function followOutput(output) {
  const log = output.querySelector("pre"), status = output.querySelector("p");
  const keptLines = 5000, mostBehind = 20;
  // unended has, for each stream, the line that no newline has followed yet.
  const unended = new Map();
  let cursor = "", from = "", behind = 0;
  const add = (className, textContent) => log.appendChild(Object.assign(document.createElement("div"), {className, textContent}));

  repeat(async () => {
    const reply = await get(`${output.dataset.lines}&after=${encodeURIComponent(cursor)}`);
    const batch = reply.ok ? await reply.json() : {lines: [], cursor, problem: "This output can no longer be read."};
    const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    for (const line of batch.lines) {
      if (line.from !== from) add("from", from = line.from);
      const stream = `${from} ${line.stderr}`, row = unended.get(stream) ?? add(line.stderr ? "stderr" : "", "");
      row.textContent = (row.textContent + line.text).replace(/^.*\r(?!$)/s, "").slice(-20000);
      unended.set(stream, line.partial ? row : null);
    }
    cursor = batch.cursor;
    behind = batch.more ? behind + 1 : 0;
    if (behind > mostBehind) {
      add("from", from = "The task writes faster than this page reads, so some lines are skipped");
      [cursor, behind] = ["", 0];
    }
    while (log.childElementCount > keptLines) log.firstChild.remove();
    if (atEnd) log.scrollTop = log.scrollHeight;
    status.classList.remove("loading");
    status.textContent = batch.problem || (log.firstChild ? "New lines appear as they are written. Standard error has a bar at its left." : "No output yet.");
    return batch.more;
  }, 0);
}

document.querySelectorAll("[data-lines]").forEach(followOutput);

// A second click must not trigger twice.
addEventListener("submit", event => {
  if (event.target.method !== "post") return;
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = "true";
});
addEventListener("pageshow", () => document.querySelector("[aria-busy]")?.removeAttribute("aria-busy"));

addEventListener("keydown", event => {
  const search = document.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});
