// All that the page remembers. Marks, answers and what undo would take back are the server's.
export const state = {
  // What this tab says about itself in every request.
  caller: { tab: crypto.randomUUID(), browser: "", annotator: "", mode: "single" },
  // The names among which the visitor still has to choose.
  names: null,
  // The server's last word, and the concepts of that edition of the files.
  view: null,
  concepts: new Map(),
  edition: null,
  // The screen that was asked for, the last one with questions, and the section on display.
  screen: "single",
  askingScreen: "single",
  section: null,
  sectionEdition: null,
  // The questions on display. `turn` grows whenever keys typed ahead must not count for them.
  shown: { items: [], turn: 0, since: 0, cursor: null, seen: new Set(), unloaded: new Set() },
  // Whether the focus was last moved by the Tab key, and not by the pointer.
  isTabbing: false,
  // Whether the problem on display ends by itself when the server answers again.
  problemIsPassing: false,
  pause: { version: null },
  quality: { version: null, reply: null, drawnVersion: null, isMeasuring: false },
  review: { count: 0, requests: 0 },
  zoom: { scale: 1, x: 0, y: 0 },
};
