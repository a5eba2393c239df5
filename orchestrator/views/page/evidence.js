// A link in a sentence leads to a step. These are the values of that step which the sentence quotes.

const QUOTED = /(?<![\w.#-])\d+(?:\.\d+)?%?(?!\w)|[\w./-]*\w/g;
let cited = { step: -1, paths: [] };

function noteCitation(link) {
  const step = stepOf.get(Number(link.hash.slice("#step-".length)));
  const sentence = link.closest("p, li")?.textContent.replace(/#\d+/g, "") ?? "";
  cited = { step, paths: step === undefined ? [] : decidingPaths(run.events[step], sentence) };
}

// Each word marks one value: one whose name the sentence has too, or else one too rare to be there by chance.
function decidingPaths({ result, check }, sentence) {
  const values = leaves({ result, check });
  const isNamed = ({ name }) => name.split("_").some((word) => word.length > 2 && sentence.toLowerCase().includes(word));
  const isRare = (word) => (/^[\d.%]+$/.test(word) ? word.length > 2 : /.[^a-z]/.test(word));
  return [...new Set(sentence.match(QUOTED))].flatMap((word) => {
    const same = values.filter(({ value }) => [value].flat().some((each) => reads(each, word)));
    return (same.find(isNamed) ?? (isRare(word) && same[0]))?.path ?? [];
  });
}

// The shallowest first. A list of numbers is one value, as it is one row.
function leaves(root) {
  const [found, queue] = [[], [{ value: root, path: "", name: "" }]];
  for (const { value, path, name } of queue) {
    if (!isNested(value) || areNumbers(value)) found.push({ value, path, name });
    else for (const [key, item] of Object.entries(value)) queue.push({ value: item, path: `${path}/${key}`, name: Array.isArray(value) ? name : key });
  }
  return found;
}

function reads(value, word) {
  if (typeof value !== "number") return value === word;
  const digits = word.replace(/%$/, "");
  const places = digits.split(".")[1]?.length ?? 0;
  return places < 20 && (digits === word ? value : 100 * value).toFixed(places) === digits;
}

const isDeciding = (path) => cited.paths.includes(path);
const holdsDeciding = (path) => cited.paths.some((each) => `${each}/`.startsWith(`${path}/`));
