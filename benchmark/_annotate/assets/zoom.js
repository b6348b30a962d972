// Any picture at full size, in a dialog.
import { element, make } from "./dom.js";
import { state } from "./state.js";

const STEP = 1.4;
const CLOSEST = 30;
const [dialog, frame, picture] = ["zoom", "zoom-frame", "zoomed"].map(element);
const place = state.zoom;

function move(scale, x, y) {
  const within = (offset, side) => Math.min(0, Math.max(offset, side * (1 - scale)));
  Object.assign(place, { scale, x: within(x, frame.clientWidth), y: within(y, frame.clientHeight) });
  picture.style.transform = `translate(${place.x}px, ${place.y}px) scale(${scale})`;
}

// The point (x, y) of the frame stays where it is.
function zoomBy(factor, x = frame.clientWidth / 2, y = frame.clientHeight / 2) {
  const scale = Math.min(CLOSEST, Math.max(1, place.scale * factor));
  const grown = scale / place.scale;
  move(scale, x - (x - place.x) * grown, y - (y - place.y) * grown);
}

export function zoom(path) {
  picture.src = `${path}?size=full`;
  dialog.showModal();
  move(1, 0, 0);
}

export function zoomable(path, alt) {
  const image = make("img", { src: `${path}?size=small`, alt, loading: "lazy" });
  return make("button", { className: "picture", type: "button", tabIndex: -1, title: "Zoom", onclick: () => zoom(path) }, image);
}

export const isZoomed = () => dialog.open;
export const closer = () => zoomBy(STEP);
export const further = () => zoomBy(1 / STEP);
export const closeZoom = () => dialog.close();

element("zoom-in").onclick = closer;
element("zoom-out").onclick = further;
element("zoom-close").onclick = closeZoom;
frame.onpointermove = (event) => event.buttons && move(place.scale, place.x + event.movementX, place.y + event.movementY);
frame.onwheel = (event) => {
  event.preventDefault();
  const { left, top } = frame.getBoundingClientRect();
  zoomBy(STEP ** (-event.deltaY / 100), event.clientX - left, event.clientY - top);
};
