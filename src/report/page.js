// Pointing at a dependence, or tabbing to it, lights up its references in the source.
function light(event, on) {
  const edge = event.target.closest("[data-references]");
  if (!edge) return;
  const section = edge.closest("section");
  for (const name of edge.dataset.references.split(" ")) {
    for (const text of section.getElementsByClassName(name)) text.classList.toggle("lit", on);
  }
}

for (const [type, on] of [["mouseover", true], ["mouseout", false], ["focusin", true], ["focusout", false]]) {
  document.addEventListener(type, (event) => light(event, on));
}
