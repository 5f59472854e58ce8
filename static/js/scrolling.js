// In a short window, the sidebar starts with the present page in sight.
// Not scrollIntoView, which would also move the start of the tab order past the skip link.
const sidebar = document.querySelector(".sidebar");
const current = sidebar?.querySelector("#menu > [aria-current]");
if (current?.offsetTop > innerHeight - 80) sidebar.scrollTop = current.offsetTop - innerHeight / 2;
