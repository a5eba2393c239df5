// Commands and diffs, coloured and ready to copy.

function codeBlock(title, language, text) {
  const pre = el(`pre.${language}`, { tabIndex: 0 }, el("code", text));
  return finishCode(el("figure.code", el("figcaption", el("span", title)), pre));
}

function finishCode(block) {
  const code = block.querySelector("code");
  if (code.parentNode.matches(".diff")) fill(code, diffLines(code.textContent));
  for (const variables of code.querySelectorAll(".inherited")) {
    variables.title = "Variables that the launch had already. They are copied too.";
    variables.onclick = () => variables.classList.toggle("open");
  }
  if (block.matches(".no-copy")) return block;
  const button = el("button.copy", { type: "button" }, "Copy");
  button.onclick = () => copy(code, button);
  block.firstChild.append(button);
  return block;
}

// What is copied is the whole text, whatever is folded.
async function copy(code, button) {
  try {
    await navigator.clipboard.writeText(code.textContent);
    fill(button, "Copied");
  } catch {
    getSelection().selectAllChildren(code); // no clipboard over plain HTTP, or in a sandboxed frame
    fill(button, "Selected");
  }
  setTimeout(() => fill(button, "Copy"), 1500);
}

function diffLines(text) {
  const lines = text.split(/(?<=\n)/);
  const signs = lines.map((line) => (/^(---|\+\+\+) /.test(line) ? "@" : line[0]));
  const kinds = { "+": ".added", "-": ".removed", "@": ".hunk" };
  return lines.map((line, at) => el(`span.line${kinds[signs[at]] ?? ""}`, line));
}
