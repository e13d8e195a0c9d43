// Draws the pictures that this kernel has, and redraws them when the URL or the window changes.

const VIEWS = { access: accessView, dot: dotView, map: mapView, timeline: timelineView };
for (const [name, addPictures] of Object.entries(VIEWS)) {
  if (pictures[name]) addPictures(pictures[name]);
}
document.addEventListener("click", followLink);
addEventListener("popstate", readChoicesFromUrl);
addEventListener("resize", refresh);
readChoicesFromUrl();
goToTarget();
