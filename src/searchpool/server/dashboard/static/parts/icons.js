// Line icons, each one path on a grid of 24.

import { svg } from "../core/dom.js";

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  overview: "M6 3h12v18l-3-2-3 2-3-2-3 2zM9.5 8h5M9.5 12h5",
  keys: `${ring(8, 16, 4)}M11 13l9-9M16 8l3 3`,
  clients: `${ring(9, 8, 3.5)}M2.5 20a6.5 6.5 0 0 1 13 0M16 4.6a3.5 3.5 0 0 1 0 6.8M18.5 14.6a6.5 6.5 0 0 1 3 5.4`,
  settings: `M4 7h8M18 7h2M4 17h2M12 17h8${ring(15, 7, 3)}${ring(9, 17, 3)}`,
  search: `${ring(11, 11, 6.5)}M16 16l4.5 4.5`,
  usage: "M5 20v-8M12 20V4M19 20V9",
  activity: "M3 12h4l3-7 4 14 3-7h4",
  good: "M5 12.5l4.5 4.5L19 7.5",
  warn: "M12 4l9 16H3zM12 10.5v4M12 17.2v.1",
  bad: `${ring(12, 12, 9)}M12 7.5v5.5M12 16.3v.1`,
  info: `${ring(12, 12, 9)}M12 11v5.5M12 7.7v.1`,
  add: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  up: "M6 14l6-6 6 6",
  down: "M6 10l6 6 6-6",
  outward: "M8 16l9-9M9 7h8v8",
  refresh: "M20 12a8 8 0 1 1-2.5-5.8L20 9M20 4v5h-5",
  edit: "M4 20l1-4.5L16 4.5 19.5 8 8.5 19z",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  flask: "M9 3h6M10 3v6L4.5 20h15L14 9V3M7.5 15h9",
};

export function icon(name) {
  const d = PATHS[name];
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d }));
}
