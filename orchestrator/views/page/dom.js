// The run's data, and the one way that text reaches the page.

const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("data").textContent);
run.events = run.events.map((event) => Object.fromEntries(Object.entries(event).filter(([, value]) => value !== null)));
const lastStep = run.events.length - 1;
const stepOf = new Map(run.events.map((event, step) => [event.seq, step]));

// Escape sequences and direction overrides are shown, not obeyed.
const UNPRINTABLE = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]|\r(?!\n|$)/g;

function printable(text) {
  return String(text).replace(UNPRINTABLE, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

// el("a.cite", {href}, "text", child, [children]). Strings become text nodes, never markup.
function el(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.className = classes.join(" ");
  if (content[0]?.constructor === Object) {
    const { style, ...properties } = content.shift();
    Object.assign(node.style, style);
    Object.assign(node, properties);
  }
  return fill(node, content);
}

function fill(node, ...content) {
  node.replaceChildren();
  for (const item of content.flat(Infinity)) {
    if (item instanceof Node) node.append(item);
    else if (item || item === 0) node.append(printable(item));
  }
  return node;
}

const percent = (share) => `${(100 * share).toFixed(3)}%`;
const spaced = (name) => name.replaceAll("_", " ");
const largest = (numbers) => numbers.reduce((most, number) => Math.max(most, number), 0);
const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

function duration(seconds) {
  const whole = Math.round(seconds);
  if (whole < 60) return `${+seconds.toFixed(1)} s`;
  const [large, small] = whole < 3600 ? ["min", "s"] : ["h", "min"];
  const units = whole < 3600 ? whole : Math.round(whole / 60);
  return `${Math.floor(units / 60)} ${large}${units % 60 ? ` ${units % 60} ${small}` : ""}`;
}

const timeOf = (step) => duration(run.clock[step]);
const cite = (seq) => el("a.cite", { href: `#step-${seq}` }, `#${seq}`);
const badge = (status, words) => el(`span.status.${status}`, words);

// The index of the last item whose key is at most `limit`, or -1.
function lastUpTo(items, limit, key = (item) => item) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (key(items[middle]) <= limit) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

// A long list starts with its first few items.
function someOf(items, draw, most) {
  const more = el("button.more", { type: "button" }, `Show all ${items.length}`);
  more.onclick = () => more.replaceWith(...items.slice(most).map(draw));
  return [items.slice(0, most).map(draw), items.length > most && more];
}
