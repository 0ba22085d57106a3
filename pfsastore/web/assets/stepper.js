"use strict";

const byId = (id) => document.getElementById(id);
const { size, bundles } = JSON.parse(byId("panels").textContent);
const list = byId("versions");
const entries = [...list.querySelectorAll("a")];
const places = new Map(entries.map((entry, place) => [entry.hash, place]));
const unpacked = new Map();
let current = list.dataset.start; // the hash of the version shown

function unpack(index) {
  if (!unpacked.has(index)) {
    const bytes = Uint8Array.from(atob(bundles[index]), (letter) => letter.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    unpacked.set(index, new Response(stream).json());
  }
  return unpacked.get(index);
}

function moveCursors(number) {
  const numbers = document.querySelector(".charts")?.dataset.numbers.split(" ") ?? [];
  const place = numbers.indexOf(number);
  for (const cursor of document.querySelectorAll(".cursor")) {
    const { left, right } = cursor.ownerSVGElement.dataset;
    const x = Number(left) + ((right - left) * place) / (numbers.length - 1);
    cursor.setAttribute("transform", `translate(${x})`);
    cursor.setAttribute("visibility", place < 0 ? "hidden" : "visible");
  }
}

async function show(hash) {
  const place = places.get(hash);
  const entry = entries[place];
  list.querySelector("[aria-current]")?.removeAttribute("aria-current");
  current = hash;
  byId("previous").disabled = !(place > 0);
  byId("next").disabled = !(place < entries.length - 1);
  moveCursors(hash.slice(2));
  if (!entry) return showAbsent(hash.slice(2));
  entry.setAttribute("aria-current", "true");
  byId("slider").value = place;
  byId("slider").setAttribute("aria-valuetext", `version ${hash.slice(2)}`);
  const panels = await unpack(Math.floor(place / size));
  if (hash !== current) return;
  byId("panel").innerHTML = panels[place % size]; // escaped when the report was made
  fitScreen(byId("panel"));
  const top = entry.getBoundingClientRect().top - list.getBoundingClientRect().top;
  if (top < 0 || top > list.clientHeight - entry.offsetHeight) {
    list.scrollTop += top - list.clientHeight / 2;
  }
}

function showAbsent(number) {
  const heading = document.createElement("h2");
  heading.className = "notice aside";
  heading.textContent = number
    ? `Version ${number} is not in this report. Choose one from the list.`
    : "No version can be read.";
  byId("panel").replaceChildren(heading);
}

// Gives the version shown an entry in the history. A held key or a drag makes one, at its end.
function remember() {
  if (location.hash !== current) history.pushState(null, "", current);
}

function step(by, held) {
  const entry = entries[places.get(current) + by];
  if (!entry) return;
  show(entry.hash);
  if (held) addEventListener("keyup", remember, { once: true });
  else remember();
}

// An address that names a section, or nothing, keeps the version that it was first opened with.
function followAddress() {
  if (!/^#v\d+$/.test(location.hash)) {
    show(history.state ?? (location.hash ? current : list.dataset.start));
    history.replaceState(current, "");
    return;
  }
  show(location.hash);
  const { top, bottom } = byId("panel").getBoundingClientRect();
  if (top > innerHeight - 200 || bottom < 200) byId("steps").scrollIntoView();
}

byId("previous").addEventListener("click", () => step(-1));
byId("next").addEventListener("click", () => step(1));
byId("slider").addEventListener("input", (event) => show(entries[event.target.value].hash));
byId("slider").addEventListener("change", remember);
addEventListener("hashchange", followAddress);
onKeys({ ArrowLeft: (key) => step(-1, key.repeat), ArrowRight: (key) => step(1, key.repeat) });
followAddress();
