"use strict";
const filter = document.getElementById("filter");
const only = document.getElementById("only");
const textOf = (nodes) => Array.from(nodes, (node) => node.textContent).join(" ").toLowerCase();

// A browser allows only so many players, so each has its source only while it is in view.
const players = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) {
    const player = target.firstElementChild;
    if (isIntersecting && !player.controls) {
      player.src = player.dataset.src;
      player.controls = true;
    } else if (!isIntersecting && player.controls && player.paused) {
      player.controls = false;
      player.removeAttribute("src");
      player.load();
    }
  }
});

function watchPlayers(list) {
  for (const player of list.querySelectorAll("[data-src]")) players.observe(player.parentElement);
}

// In a template, takes can be searched though their pictures are not loaded.
function takesOf(list) {
  if (!list.classList.contains("waiting")) return list.children;
  if (!list.template) {
    list.template = document.createElement("template");
    list.template.innerHTML = list.firstElementChild.textContent;
  }
  return list.template.content.children;
}

function build(list) {
  if (!list.classList.contains("waiting")) return;
  list.replaceChildren(...takesOf(list));
  list.classList.remove("waiting");
  watchPlayers(list);
}

const lists = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) if (isIntersecting) build(target);
}, { rootMargin: "600px" });

for (const list of document.querySelectorAll(".slot ol")) {
  if (list.firstElementChild.matches("noscript")) {
    list.classList.add("waiting");
    lists.observe(list);
  } else {
    watchPlayers(list);
  }
}
addEventListener("beforeprint", () => document.querySelectorAll(".waiting").forEach(build));

// A slot's whole name or last part, and a reference, select exactly. Any other word is looked for
// in what the user wrote, and never in the page's own labels.
function applyFilter() {
  const query = filter.value.trim().toLowerCase();
  const slots = Array.from(document.querySelectorAll(".slot"), (slot) => [slot, textOf(slot.querySelectorAll(".name"))]);
  const isNamed = (name, word) => `/${name}`.endsWith(`/${word}`);
  const slotOf = (word) => [word, word.replace(/@[^@]*$/, "")].find((w) => slots.some(([, name]) => isNamed(name, w)));
  const tests = (slotOf(query) ? [query] : query.split(/\s+/).filter(Boolean)).map((word) => {
    const slot = slotOf(word);
    if (!slot) return (take, name) => (take.words ??= `${name} ${textOf(take.querySelectorAll(".own"))}`).includes(word);
    const which = word.slice(slot.length + 1).replace(/^=?v?(\d+)$/, "v$1");
    const hasTag = (take) => Array.from(take.querySelectorAll(".tag")).some((tag) => textOf([tag]) === which);
    return (take, name) => isNamed(name, slot) && (!which || take.dataset.ref.endsWith(`@${which}`) || hasTag(take));
  });
  let shown = 0;
  let all = 0;
  for (const [slot, name] of slots) {
    const before = shown;
    for (const list of slot.querySelectorAll("ol")) {
      const start = shown;
      for (const take of takesOf(list)) {
        take.hidden = !(take.classList.contains(only.value) && tests.every((test) => test(take, name)));
        shown += !take.hidden;
        all += 1;
      }
      list.hidden = shown === start;
      list.style.setProperty("--takes", shown - start);
    }
    slot.hidden = shown === before;
    slot.style.setProperty("--takes", shown - before);
  }
  if (playing?.closest("[hidden]")) playing.pause();
  document.getElementById("count").textContent = `${shown} of ${all}`;
}

filter?.addEventListener("input", applyFilter);
only?.addEventListener("change", applyFilter);

async function copy(target) {
  const code = target.previousElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    target.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(code);
    target.textContent = "Selected";
  }
  setTimeout(() => (target.textContent = "Copy"), 1500);
}

// Two takes that play at once cannot be compared. The event does not bubble, so it is captured.
let playing;
document.addEventListener("play", ({ target }) => {
  if (playing !== target) playing?.pause();
  playing = target;
}, true);

// A picture or player that fails gives way to the reason.
function explain(media) {
  const note = document.createElement("span");
  note.textContent = media.getAttribute("src").startsWith("./")
    ? "Not found or not playable. If this page was moved away from its project, write it again."
    : `This browser cannot ${media.matches("img") ? "show" : "play"} this file.`;
  if (media.parentElement) players.unobserve(media.parentElement);
  if (media.dataset.thumbnail) {
    note.textContent = "Only a thumbnail: this page was moved away from its project.";
    note.className = "warning";
    media.src = media.dataset.thumbnail;
    delete media.dataset.thumbnail;
    media.closest(".frame").after(note);
  } else {
    media.replaceWith(note);
  }
}
document.addEventListener("error", ({ target }) => target.matches?.(".frame [src]") && explain(target), true);
// Some have failed before this script runs.
for (const media of document.querySelectorAll(".frame [src]")) {
  if (media.error) explain(media);
  else if (media.complete && !media.naturalWidth) media.decode().catch(() => media.isConnected && explain(media));
}

// The large view: two takes side by side, with the words that differ marked.
const large = document.getElementById("large");
const panes = Array.from(large.querySelectorAll(".pane"));
const MOST_WORD_PAIRS = 16e6;
let pair = [];
let active = 0;
let picked = null;

const takesIn = (part) => Array.from(part.querySelectorAll(".slot ol")).flatMap((list) => Array.from(takesOf(list)));

// For each of two lists of words, which ones are in their longest common subsequence.
function commonWords(a, b) {
  const common = [a.map(() => true), b.map(() => true)];
  let [start, endA, endB] = [0, a.length, b.length];
  while (start < endA && start < endB && a[start] === b[start]) start++;
  while (start < endA && start < endB && a[endA - 1] === b[endB - 1]) endA--, endB--;
  common[0].fill(false, start, endA);
  common[1].fill(false, start, endB);
  const [rows, columns] = [endA - start, endB - start];
  if (rows * columns > MOST_WORD_PAIRS) return common;
  const longest = Array.from({ length: rows + 1 }, () => new Uint16Array(columns + 1));
  const same = (i, j) => a[start + i] === b[start + j];
  for (let i = rows - 1; i >= 0; i--) {
    for (let j = columns - 1; j >= 0; j--) {
      longest[i][j] = same(i, j) ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  for (let i = 0, j = 0; i < rows && j < columns; ) {
    if (same(i, j)) common[0][start + i++] = common[1][start + j++] = true;
    else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
    else j++;
  }
  return common;
}

function markDifferences(selector) {
  const texts = panes.map((pane) => pane.querySelector(selector));
  if (texts.includes(null)) return;
  const words = texts.map((text) => text.textContent.match(/\s+|[\p{Script=Han}\p{P}]|[^\s\p{Script=Han}\p{P}]+/gu) ?? []);
  commonWords(...words).forEach((common, side) => {
    texts[side].replaceChildren();
    words[side].forEach((word, at) => {
      if (!common[at] && (at === 0 || common[at - 1])) texts[side].append(document.createElement("mark"));
      (common[at] ? texts[side] : texts[side].lastChild).append(word);
    });
    texts[side].normalize();
  });
}

function drawPair() {
  panes.forEach((pane, side) => {
    pane.classList.toggle("active", side === active);
    pane.querySelector("h3").textContent = pair[side].dataset.ref;
    const parts = Array.from(pair[side].children, (part) => document.importNode(part, true));
    const media = parts[0].firstElementChild;
    if (media.dataset.large) {
      media.dataset.thumbnail = media.src;
      media.src = media.dataset.large;
    } else if (media.dataset.src) {
      media.src = media.dataset.src;
      media.controls = true;
    }
    pane.querySelector(".content").replaceChildren(...parts);
  });
  [".prompt", "pre"].forEach(markDifferences);
}

function openPair(left, right) {
  playing?.pause();
  [pair, active] = [[left, right], 0];
  drawPair();
  large.showModal();
}

// A take opens beside its slot's current one, and that beside the take before it.
function enlarge(take) {
  const others = takesIn(take.closest(".slot")).filter((other) => other !== take);
  openPair(take, others.find((other) => other.matches(".current")) ?? others.at(-1) ?? take);
}

function pick(button) {
  const first = picked;
  first?.setAttribute("aria-pressed", false);
  picked = first ? null : button;
  picked?.setAttribute("aria-pressed", true);
  if (first && first !== button) openPair(first.closest(".take"), button.closest(".take"));
}

function turn(side, step) {
  const takes = takesIn(document).filter((take) => !take.hidden || take === pair[side]);
  pair[side] = takes.at((takes.indexOf(pair[side]) + step) % takes.length);
  active = side;
  drawPair();
}

const zoom = () => large.classList.toggle("zoomed");
const KEYS = {
  ArrowLeft: () => turn(active, -1),
  ArrowRight: () => turn(active, 1),
  ArrowUp: () => turn(1 - active, 0),
  ArrowDown: () => turn(1 - active, 0),
  z: zoom,
  Z: zoom,
};
document.addEventListener("keydown", (event) => {
  const isOurs = large.open && !(event.ctrlKey || event.metaKey || event.altKey || event.target.controls);
  if (!isOurs || !KEYS[event.key]) return;
  event.preventDefault();
  KEYS[event.key]();
});
large.addEventListener("close", () => large.contains(playing) && playing.pause());
// At actual size, both sides show the same part of their pictures.
large.addEventListener("scroll", ({ target }) => {
  if (!target.matches(".frame:hover, .frame:focus")) return;
  for (const frame of large.querySelectorAll(".frame")) frame.scrollTo(target.scrollLeft, target.scrollTop);
}, true);

// Takes that are built or laid out on the way move all that is below them. So a section that was
// linked to is held in place until the reader does something else.
let held = document.getElementById(location.hash.slice(1));
new ResizeObserver(() => held?.scrollIntoView()).observe(document.body);
for (const type of ["wheel", "pointerdown", "keydown", "input"]) addEventListener(type, () => (held = null));

const CLICKS = {
  ".command button": copy,
  ".take .enlarge, .take img, .take pre": (target) => enlarge(target.closest(".take")),
  ".compare": pick,
  ".name": (target) => {
    filter.value = filter.value === target.textContent ? "" : target.textContent;
    applyFilter();
    target.scrollIntoView({ block: "center" });
  },
  "[data-step]": (target) => turn(panes.indexOf(target.closest(".pane")), Number(target.dataset.step)),
  ".zoom": zoom,
  ".close": () => large.close(),
  "a[href^='#']": (target) => (held = document.getElementById(target.hash.slice(1))),
};
document.addEventListener("click", ({ target }) => {
  for (const [selector, act] of Object.entries(CLICKS)) {
    if (target.closest(selector)) act(target.closest(selector));
  }
});
