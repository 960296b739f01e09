// The address holds the sliders, so a reload keeps them. A change asks for that address, and takes its view.
const sliders = [...document.querySelectorAll("input[type=range]")];
const [view, notice] = ["view", "notice"].map(id => document.getElementById(id));
const stopOf = slider => JSON.parse(slider.dataset.stops)[slider.value];
const STOPPED = `The explorer has stopped, so this page no longer updates.
  To go on, run "beliefnet explore --port ${location.port}" again.`;
let shown = location.href;

function warn(text) {
  if (notice.textContent !== text) notice.textContent = text;
  notice.hidden = !text;
  document.body.classList.toggle("stale", Boolean(text));
}

// One request at a time: changes that are made meanwhile are gathered into the next.
async function update() {
  if (view.ariaBusy) return;
  try {
    if (shown === location.href) await fetch(shown, {method: "HEAD"});
    while (shown !== location.href && !view.ariaBusy) {
      view.ariaBusy = "true";
      const wanted = location.href, text = await fetch(wanted).then(x => x.text()).finally(() => view.ariaBusy = null);
      view.replaceChildren(...new DOMParser().parseFromString(text, "text/html").getElementById("view").children);
      shown = wanted;
    }
    warn("");
  } catch {
    warn(STOPPED);
  }
}

for (const slider of sliders) {
  slider.oninput = () => slider.previousElementSibling.value = slider.ariaValueText = stopOf(slider);
  slider.onchange = () => {
    history.replaceState(null, "", "?" + new URLSearchParams(sliders.map(x => [x.name, stopOf(x)])));
    update();
  };
}
setInterval(update, 1000);
