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

function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  let shown = 0;
  let all = 0;
  for (const slot of document.querySelectorAll(".slot")) {
    const title = textOf(slot.querySelectorAll("h3"));
    const before = shown;
    for (const list of slot.querySelectorAll("ol")) {
      const start = shown;
      for (const take of takesOf(list)) {
        if (words.length) take.words ??= `${title} ${textOf(take.querySelectorAll("p:not(.command)"))}`;
        const passes = take.classList.contains(only.value) && words.every((word) => take.words.includes(word));
        take.hidden = !passes;
        shown += passes;
        all += 1;
      }
      list.hidden = shown === start;
      list.style.setProperty("--takes", shown - start);
    }
    slot.hidden = shown === before;
    slot.style.setProperty("--takes", shown - before);
  }
  document.getElementById("count").textContent = `${shown} of ${all}`;
}

filter?.addEventListener("input", applyFilter);
only?.addEventListener("change", applyFilter);

document.addEventListener("click", async ({ target }) => {
  if (!target.matches(".command button")) return;
  const code = target.previousElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    target.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(code);
    target.textContent = "Selected";
  }
  setTimeout(() => (target.textContent = "Copy"), 1500);
});

// Two takes that play at once cannot be compared. The event does not bubble, so it is captured.
let playing;
document.addEventListener("play", ({ target }) => {
  if (playing !== target) playing?.pause();
  playing = target;
}, true);
