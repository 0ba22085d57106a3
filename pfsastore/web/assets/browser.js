
const follow = (selector) => document.querySelector(selector)?.click();

onKeys({
  ArrowLeft: () => follow("a[rel=prev]"),
  ArrowRight: () => follow("a[rel=next]"),
  "/": () => (document.getElementById("filter") ?? { select: () => follow(".brand") }).select(),
});
onChartClick((number) => {
  location.href = document.querySelector(".charts").dataset.prefix + number;
});
