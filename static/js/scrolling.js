// On a narrow screen, the place's tabs start with the present one in sight.
// Not scrollIntoView, which would also move the start of the tab order past the skip link.
const current = document.querySelector(".place-tabs > [aria-current]");
if (current) current.parentElement.scrollLeft = current.offsetLeft + (current.offsetWidth - innerWidth) / 2;
