//! The style sheet: light and dark, narrow screens and paper. Lines differ in dashes as well as
//! colour.

pub const STYLE: &str = "
:root { color-scheme: light dark;
  --paper: light-dark(#fff, #16181d); --ink: light-dark(#1b1f24, #e3e6ea); --soft: \
                         light-dark(#57606a, #9aa4b0);
  --rule: light-dark(#dde1e6, #333944); --pass: light-dark(#17753a, #5cc984); --warn: \
                         light-dark(#8f5f00, #e6b450);
  --fail: light-dark(#c0262d, #ff7b72) }
body { margin: 0 auto; max-width: 62rem; padding: 1rem; background: var(--paper); color: \
                         var(--ink);
  font: 15px/1.45 system-ui, sans-serif; overflow-wrap: break-word }
h1 { font-size: 1.5rem; margin: .4rem 0 } h2 { font-size: 1.2rem; margin: 1.8rem 0 .6rem } h3 { \
                         font-size: 1rem; margin: 0 0 .3rem }
.pass { color: var(--pass) } .warn { color: var(--warn) } .fail { color: var(--fail) }
.info, .unavailable, .note, figcaption, .axis, th { color: var(--soft) }
.finding { border-left: 4px solid; padding: .1rem .8rem; margin: .8rem 0 } .finding p { color: \
                         var(--ink); margin: .3rem 0 }
.scroll { overflow-x: auto } table { border-collapse: collapse; font-size: .9rem; \
                         font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .2rem 1rem .2rem 0; border-bottom: 1px \
                         solid var(--rule) }
.figures td, .figures th { white-space: nowrap }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 26rem), 1fr)); \
                         gap: 1.6rem 2rem; margin-top: 1rem }
figure { margin: 0; break-inside: avoid } figcaption, .axis, .legend, .note { font-size: .85rem } \
                         .axis.x { text-align: center }
.plot { padding: 20px 18px 22px 48px } .plot > svg { width: 100%; height: 170px; display: block } \
                         svg { overflow: visible }
text { fill: var(--soft); font-size: 12px } .grid { stroke: var(--rule) }
line.event { stroke: var(--warn); stroke-dasharray: 3 3 } text.event { fill: var(--warn) }
path { fill: none; stroke: currentColor; stroke-width: 2; stroke-linecap: round; vector-effect: \
                         non-scaling-stroke }
.band { color: var(--pass); fill: currentColor; opacity: .22; stroke-width: 1 } .legend .band { \
                         stroke-width: 10 }
.dots { stroke-width: 2.5 } .large, .thick { stroke-width: 6 } .legend .dots { stroke-dasharray: 0 \
                         6; stroke-width: 4 } .bad { color: var(--fail) }
.s0 { color: light-dark(#0a64b0, #58a6ff) } .s1 { color: light-dark(#c95100, #ffa657) } .s2 { \
                         color: light-dark(#00846a, #4fd1b0) }
.s3 { color: light-dark(#a8408a, #e595d0) } .s4 { color: var(--soft) } .s5 { color: var(--ink) }
.series.s1, .series.s4 { stroke-dasharray: 7 7 } .series.s2, .series.s5 { stroke-dasharray: 1 5 } \
                         .series.s3 { stroke-dasharray: 9 5 1 5 }
.legend span { display: inline-block; margin-right: 1rem } .legend svg { width: 34px; height: 11px \
                         }
details { margin: .6rem 0 } summary { cursor: pointer }
@media print { :root { color-scheme: light } body { font-size: 10pt; max-width: none } .charts { \
                         grid-template-columns: 1fr 1fr }
  .figures td, .figures th { white-space: normal } h2 { break-after: avoid }
  details::details-content { content-visibility: visible } }
";
