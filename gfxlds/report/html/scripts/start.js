// Draws the pictures that this kernel has, and keeps them in step with the address and the window.
const VIEWS = { access: accessView, dot: dotView, map: mapView, timeline: timelineView };
for (const [name, addPictures] of Object.entries(VIEWS)) {
  if (pictures[name]) addPictures(pictures[name]);
}
document.addEventListener("click", follow);
addEventListener("popstate", readAddress);
addEventListener("resize", refresh);
refresh();
goToPicture();
