// Uses the page as a reader would, and leaves what it saw at the end of the document.
const all = (selector) => [...document.querySelectorAll(selector)];
const lit = () => all(".lit").map((text) => text.textContent);

function pointAt(element) {
  element.dispatchEvent(new MouseEvent("mouseover", { bubbles: true }));
  const seen = lit();
  element.dispatchEvent(new MouseEvent("mouseout", { bubbles: true }));
  return seen;
}

function hasCode(title, text) {
  const shows = (details) => details.firstChild.textContent.startsWith(title);
  return all("details").some((details) => shows(details) && details.textContent.includes(text));
}

function isOutside(text) {
  const [own, frame] = [text, text.ownerSVGElement].map((part) => part.getBoundingClientRect());
  return own.left < frame.left || own.right > frame.right || own.bottom > frame.bottom;
}

const parsed = new DOMParser().parseFromString(picture, "image/svg+xml");
const findings = {
  heading: document.querySelector("h1").textContent,
  injected: "ran" in window || all("img, i").length > 0,
  external: all("[src], link, [href]:not([href^='#'])").length,
  line: all(".line code")[3].textContent.trim(),
  notes: all(".note").map((note) => note.textContent.split(":")[0]),
  lastIsVector: all(".note").at(-1).classList.contains("vector"),
  litByArrow: pointAt(document.querySelector(".edge .halo")),
  litByItem: pointAt(document.querySelector(".dependences li")),
  litAfterwards: lit(),
  iterations: all(".space circle").length,
  arrows: all(".space .arrow").length,
  tiledArrows: all(".tiled .arrow").length,
  hasTiles: all(".tiled .tile").length > 1,
  hasStage: hasCode("After ", "kernel wave("),
  hasAssembly: hasCode("Assembly", "ret"),
  pictureParses: !parsed.querySelector("parsererror, script, img"),
  textsOutside: all("svg text").filter(isOutside).length,
};
const result = Object.assign(document.createElement("script"), { type: "application/json" });
result.textContent = JSON.stringify(findings).replaceAll("<", "\\u003c");
document.body.append(result);
