
const byId = (id) => document.getElementById(id);
const { size, bundles } = JSON.parse(byId("panels").textContent);
const list = byId("versions");
const entries = [...list.querySelectorAll("a")];
const places = new Map(entries.map((entry, place) => [entry.hash, place]));
const unpacked = new Map();
let current = null;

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

async function show(place) {
  const entry = entries[place];
  entries[current]?.removeAttribute("aria-current");
  entry.setAttribute("aria-current", "true");
  current = byId("slider").value = place;
  byId("slider").setAttribute("aria-valuetext", `version ${entry.hash.slice(2)}`);
  byId("previous").disabled = place === 0;
  byId("next").disabled = place === entries.length - 1;
  moveCursors(entry.hash.slice(2));
  const panels = await unpack(Math.floor(place / size));
  if (place !== current) return;
  byId("panel").innerHTML = panels[place % size]; // escaped when the report was made
  const top = entry.getBoundingClientRect().top - list.getBoundingClientRect().top;
  if (top < 0 || top > list.clientHeight - entry.offsetHeight) {
    list.scrollTop += top - list.clientHeight / 2;
  }
}

function go(place) {
  if (!entries[place]) return;
  show(place);
  history.replaceState(null, "", entries[place].hash);
}

function followHash() {
  const place = places.get(location.hash);
  if (place === undefined) return;
  show(place);
  const { top, bottom } = byId("panel").getBoundingClientRect();
  if (top > innerHeight - 200 || bottom < 200) byId("steps").scrollIntoView();
}

byId("previous").addEventListener("click", () => go(current - 1));
byId("next").addEventListener("click", () => go(current + 1));
byId("slider").addEventListener("input", (event) => go(Number(event.target.value)));
addEventListener("hashchange", followHash);
onKeys({ ArrowLeft: () => go(current - 1), ArrowRight: () => go(current + 1) });
onChartClick((number) => go(places.get(`#v${number}`)));
show(places.get(list.dataset.start));
followHash();
