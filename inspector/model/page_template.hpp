// The markup and the script of an exported page, which stand before and after its JSON. The address's fragment holds
// what is on show, as in `#pass=3&line=12&diff=1`, so a link can point at a line.
#pragma once

#include <string_view>

namespace inspector {

inline constexpr std::string_view page_head = R"html(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<title>pantile inspector</title>
<style>
:root { color-scheme: light dark; --ground: #dfe3e9; --pane: #fff; --text: #1d222a; --faint: #626b79; --accent: #0a5fc4;
  --selected: #cfe2fb; --failure: #b5300c; --added: #0a69da; --removed: #b86000; --type: #0b7560; --name: #6f3cc0 }
@media (prefers-color-scheme: dark) {
  :root { --ground: #101216; --pane: #1b1e24; --text: #dde1e8; --faint: #8c94a3; --accent: #6cb2ff; --selected: #2c4262;
    --failure: #ff9678; --added: #58a6ff; --removed: #f0a040; --type: #6fcdb0; --name: #c8a8f0 }
}
body { margin: 0; padding: 6px; height: 100vh; box-sizing: border-box; display: grid; gap: 6px;
  grid-template: auto minmax(0, 1fr) / minmax(14em, 22%) minmax(0, 1fr) 32%; background: var(--ground);
  color: var(--text); font: 13px/1.4 "DejaVu Sans Mono", monospace }
header { grid-column: 1 / -1; display: flex; gap: 2em; align-items: baseline }
nav, main, aside { background: var(--pane); border-radius: 5px; padding: 6px; overflow: auto }
nav a { display: flex; gap: 1ch; color: inherit; text-decoration: none; white-space: nowrap }
nav .name { flex: 1; overflow: hidden; text-overflow: ellipsis }
p { margin: 0 0 6px; white-space: pre-wrap; overflow-wrap: anywhere }
button, input { font: inherit; margin: 0 4px 4px 0 }
canvas { display: block; margin-bottom: 8px }
.row { white-space: pre-wrap; overflow-wrap: anywhere; padding-left: 10ch; text-indent: -10ch; cursor: pointer }
.row::before { content: attr(data-gutter); color: var(--faint) }
.block { content-visibility: auto; contain-intrinsic-size: auto 280em }
.new { background: #58a6ff28 } .old { background: #f0a04028 } .selected { background: var(--selected) }
.faint { color: var(--faint) } .failure { color: var(--failure) } .value { color: var(--accent) }
.added { color: var(--added) } .removed { color: var(--removed) } .type { color: var(--type) }
.attribute { color: var(--name) }
</style>
<header><span class="value">pantile</span><span id="title"></span><span id="target" class="faint"></span>
<label><input type="checkbox" id="diff">Diff</label><span class="faint">↓ ↑ pass, d diff</span></header>
<nav><input id="filter" placeholder="filter passes" aria-label="filter passes"><div id="passes"></div></nav>
<main id="code"><noscript>This page needs JavaScript.</noscript></main>
<aside id="layout"></aside>
<script type="application/json" id="data">)html";

inline constexpr std::string_view page_tail = R"html(</script>
<script>
"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const palette = ["#77aadd", "#ee8866", "#eedd88", "#ffaabb", "#99ddff", "#44bb99", "#bbcc33", "#aaaa00",
                 "#bbd5ee", "#f7c4b3", "#f7eec4", "#ffd5dd", "#cceeff", "#a2ddcc", "#dde699", "#d5d580"];
let shown = {};
let rowOfLine = [];

function add(parent, tag, text = "", className = "") {
  const node = parent.appendChild(document.createElement(tag));
  node.textContent = text;
  if (className) node.className = className;
  return node;
}

function wanted() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const number = (name, otherwise) => /^\d+$/.test(fields.get(name)) ? Number(fields.get(name)) : otherwise;
  const pass = Math.min(number("pass", data.first), data.passes.length - 1);
  const usual = data.passes[pass].offender || Number(Object.keys(data.passes[pass].subjects)[0] ?? 0);
  return {pass, line: number("line", usual), diff: number("diff", Number(data.compares)), layout: number("layout", 0)};
}

function go(fields) {
  location.hash = new URLSearchParams({pass: shown.pass, diff: shown.diff, ...fields});
}

function addRow(parent, number, sign, text, hasLayout) {
  const row = add(parent, "div", "", "row" + {"+": " new", "-": " old", " ": ""}[sign]);
  row.dataset.gutter = `${String(number).padStart(6)} ${sign}${hasLayout ? "▦" : " "} `;
  text.split(/([%^#!@][\w.$#]+)/).forEach((part, position) => {
    const kind = {"%": "value", "^": "value", "!": "type"}[part[0]] ?? "attribute";
    position % 2 ? add(row, "span", part, kind) : row.append(part);
  });
  return row;
}

function drawCode(pass, isDiff) {
  const code = byId("code");
  code.replaceChildren();
  add(code, "p", `after ${shown.pass} ${pass.name}`, "value");
  if (pass.note) add(code, "p", pass.note, "faint");
  if (pass.failure) add(code, "p", pass.failure, "failure");
  rowOfLine = [];
  // The browser lays out only the blocks that are in sight.
  let block = null;
  const room = () => block && block.childElementCount < 200 ? block : (block = add(code, "div", "", "block"));
  let waiting = [];
  const flush = () => {
    for (const [line, text, sign] of waiting) {
      rowOfLine[line] = addRow(room(), line, sign, data.lines[text], line in pass.subjects);
      rowOfLine[line].onclick = () => go({line});
    }
    waiting = [];
  };
  for (let at = 0, before = 0, after = 0; at < pass.rows.length; at += 3) {
    const [old, fresh, kind] = pass.rows.slice(at, at + 3);
    if (old >= 0) ++before;
    if (isDiff && kind && old >= 0) addRow(room(), before, "-", data.lines[old], false);
    if (fresh >= 0) waiting.push([++after, fresh, isDiff && kind ? "+" : " "]);
    if (!kind) flush();
  }
  flush();
}

function ownerOf(grid, cell) {
  if (grid.bytes) {
    const byte = cell * grid.bytes;
    const bank = Math.floor(byte / 4) % data.banks;
    return {label: bank, text: `byte ${byte}, bank ${bank}`};
  }
  const thread = Math.floor(cell / grid.registers);
  const lane = thread % grid.lanes;
  const register = cell % grid.registers;
  return {label: grid.lanes > 1 ? lane : register,
          text: `subgroup ${Math.floor(thread / grid.lanes)}, lane ${lane}, register ${register}`};
}

function drawGrid(pane, name, grid) {
  if (!grid.cells) return add(pane, "p", `${name} is too large to draw: ${grid.layout}`, "faint");
  add(pane, "p", `${name} ${grid.rows}×${grid.columns} ${grid.element}`);
  const meaning = grid.bytes ? "bank" : grid.lanes > 1 ? "lane" : "register";
  const copies = grid.copies > 1 ? `; each element is held ${grid.copies} times` : "";
  add(pane, "p", `${grid.layout}\ncoloured by ${meaning}${copies}`, "faint");
  const pointed = add(pane, "p", "Point at an element.", "faint");
  const size = Math.max(2, Math.min(26, Math.floor((pane.clientWidth - 28) / grid.columns), 8000 / grid.rows | 0));
  const canvas = add(pane, "canvas");
  [canvas.width, canvas.height] = [grid.columns * size, grid.rows * size];
  const pen = canvas.getContext("2d");
  Object.assign(pen, {font: `${size / 2}px monospace`, textAlign: "center", textBaseline: "middle"});
  grid.cells.forEach((cell, number) => {
    const [x, y] = [number % grid.columns * size, Math.floor(number / grid.columns) * size];
    const label = cell < 0 ? "" : ownerOf(grid, cell).label;
    pen.fillStyle = cell < 0 ? "#8882" : palette[label % palette.length];
    pen.fillRect(x, y, size - (size > 5), size - (size > 5));
    pen.fillStyle = "#14161a";
    if (size >= 16) pen.fillText(label, x + size / 2, y + size / 2);
  });
  canvas.onmousemove = (event) => {
    const [row, column] = [Math.floor(event.offsetY / size), Math.floor(event.offsetX / size)];
    const cell = grid.cells[row * grid.columns + column];
    if (cell >= 0) pointed.textContent = `[${grid.top + row}, ${grid.left + column}]: ${ownerOf(grid, cell).text}`;
  };
}

function drawLayout(pass) {
  const pane = byId("layout");
  pane.replaceChildren();
  if (shown.line in pass.sources) add(pane, "p", `from ${data.lines[pass.sources[shown.line]]}`, "faint");
  const subjects = pass.subjects[shown.line];
  if (!subjects) return add(pane, "p", "Click a line marked ▦ to see its layouts.", "faint");
  const chosen = subjects[shown.layout] ?? subjects[0];
  subjects.forEach((subject, layout) => {
    const button = add(pane, "button", data.lines[subject[0]]);
    button.disabled = subject === chosen;
    button.onclick = () => go({line: shown.line, layout});
  });
  for (let at = 1; at < chosen.length; at += 2) drawGrid(pane, data.lines[chosen[at]], data.grids[chosen[at + 1]]);
}

function draw() {
  const old = shown;
  shown = wanted();
  const pass = data.passes[shown.pass];
  const isNew = old.pass !== shown.pass || old.diff !== shown.diff;
  if (isNew) drawCode(pass, shown.diff);
  drawLayout(pass);
  byId("diff").checked = shown.diff;
  for (const node of document.querySelectorAll(".selected")) node.classList.remove("selected");
  const entry = byId("passes").children[shown.pass];
  for (const node of [entry, rowOfLine[shown.line]]) node?.classList.add("selected");
  entry.scrollIntoView({block: "nearest"});
  const change = isNew && !location.hash.includes("line=") ? document.querySelector(".old, .new") : null;
  (change ?? rowOfLine[shown.line])?.scrollIntoView({block: isNew ? "center" : "nearest"});
}

document.title = `${data.title} - pantile inspector`;
byId("title").textContent = data.title;
byId("target").textContent = data.target;
data.passes.forEach((pass, number) => {
  const entry = add(byId("passes"), "a");
  entry.href = `#pass=${number}`;
  entry.title = pass.name + (pass.symbol ? ` @${pass.symbol}` : "");
  entry.onclick = () => (go({pass: number}), false);
  add(entry, "span", number, "faint");
  add(entry, "span", entry.title, "name" + (pass.failure ? " failure" : pass.added + pass.removed ? "" : " faint"));
  if (pass.seconds) add(entry, "span", `${(1000 * pass.seconds).toFixed(1)} ms`, "faint");
  if (pass.failure) add(entry, "span", "failed", "failure");
  if (pass.added) add(entry, "span", `+${pass.added}`, "added");
  if (pass.removed) add(entry, "span", `-${pass.removed}`, "removed");
});
byId("filter").oninput = ({target}) => {
  for (const entry of byId("passes").children)
    entry.style.display = entry.title.toLowerCase().includes(target.value.toLowerCase()) ? "" : "none";
};
byId("diff").onchange = () => go({diff: 1 - Math.sign(shown.diff)});
onkeydown = (event) => {
  if (event.target === byId("filter") || event.ctrlKey || event.metaKey || event.altKey) return;
  const step = {ArrowDown: 1, ArrowUp: -1}[event.key];
  if (step && data.passes[shown.pass + step]) go({pass: shown.pass + step});
  if (step) event.preventDefault();
  if (event.key === "d") byId("diff").onchange();
};
onhashchange = draw;
draw();
</script>
</html>
)html";

}  // namespace inspector
