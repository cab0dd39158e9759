// Every PDF. app/ui/rendering/pdf.py describes the data.
#let r = json(bytes(sys.inputs.report))
#let (ink, muted, rule, brand) = ("#17212b", "#566170", "#dde2e8", "#12497f").map(rgb)
#let (warn, warn-tint, tint, bad) = ("#7a4a00", "#fff5e0", "#f1f4f8", "#b3261e").map(rgb)
#let tones = (positive: rgb("#1a6b3e"), neutral: brand, caution: rgb("#c98200"), negative: bad)
// A report that should take one page is set more tightly.
#let spaced(usual, tight) = if r.one_page { tight } else { usual }
#let dashes = (solid: "solid", dashed: "dashed", dotted: "dotted", dashdot: "dash-dotted")

#let small(body) = text(size: 7.5pt, fill: muted, body)
#let bold(body) = text(weight: 600, body)
#let caption(title) = if title != "" { block(sticky: true, below: 6pt, bold(title)) }
// A hash or a UID has no spaces, and must still break at the edge of its cell.
#show regex("[^\s]{40,}"): word => word.text.clusters().map(box).join()

// Text that stays inside its cell: a word that is wider than the cell may break anywhere.
#let fitted(body) = layout(cell => {
  show regex("\\S{12,}"): word => context {
    let letters = word.text.clusters().map(box).join()
    if measure(letters).width > cell.width { letters } else { word }
  }
  body
})

#let identity = {
  let widths = ("ID": 3fr, "Born": 22mm)
  grid(
    columns: r.identity.map(((name, _)) => widths.at(name, default: 5fr)) + (3fr,), column-gutter: 12pt,
    ..r.identity.map(((name, value)) => fitted[#small(name) \ #bold(value)]),
    fitted(align(right)[#small(r.clinic) \ #text(fill: brand, bold("Foredose"))]),
  )
  block(above: 6pt, below: 0pt, line(length: 100%, stroke: 0.6pt + rule))
  if r.banner != "" {
    block(above: 3pt, width: 100%, fill: warn-tint, inset: 4pt, text(size: 8pt, fill: warn, bold(r.banner)))
  }
}

#set document(title: r.title, author: "Foredose")
#set text(font: "Inter", size: spaced(9pt, 7.5pt), fill: ink, lang: "en")
#set par(leading: 0.55em, spacing: spaced(1.2em, 0.9em))
#show: body => context {
  // The margin grows with a long name, so that the identifiers are never cut.
  let head = measure(identity, width: 174mm).height
  set page(
    paper: "a4",
    margin: (x: 18mm, top: head + spaced(17mm, 13mm), bottom: spaced(21mm, 17mm)),
    header: identity,
    header-ascent: spaced(5mm, 3mm),
    footer: context small(grid(columns: (1fr, auto), column-gutter: 12pt,
      [#r.footer \ Decision support, and not a certified medical device.],
      [Page #counter(page).display("1 of 1", both: true)])),
  )
  body
}
#show table: set text(number-width: "tabular")
#show heading.where(level: 1): set text(size: spaced(16pt, 12pt), weight: 600)
#show heading.where(level: 2): set text(size: spaced(11pt, 9pt), weight: 600, fill: brand)
#show heading.where(level: 2): set block(above: spaced(16pt, 8pt), below: spaced(8pt, 5pt))

#let show-block(b) = if b.type == "picture" {
  block(breakable: false, {
    caption(b.title)
    image(bytes(b.svg), format: "svg", width: if b.half { 100% } else { spaced(92%, 66%) }, alt: b.description)
    if b.key != () {
      let sample(k) = line(length: 14pt, stroke: if k.width == 0 {
        5pt + rgb(k.ink).transparentize(100% - k.fill * 100%)
      } else {
        (paint: rgb(k.ink), thickness: 1.4pt, dash: dashes.at(k.stroke))
      })
      block(above: 4pt, b.key.map(k => [#box(baseline: -2.5pt, sample(k))~#small(k.label)]).join(h(9pt)))
    }
  })
} else {
  caption(b.title)
  if b.type == "table" {
    set text(size: if b.columns.len() > 6 { 7pt } else { spaced(8.5pt, 7pt) })
    let listing(rows) = table(
      columns: if r.ledger and b.columns.last() == "Result" {
        (1fr,) + (27mm,) * (b.columns.len() - 2) + (14mm,)
      } else { b.columns.len() },
      stroke: (_, _) => (bottom: 0.4pt + rule), inset: (left: 0pt, right: spaced(10pt, 6pt), y: spaced(3.5pt, 2.2pt)),
      table.header(..b.columns.map(title => text(fill: muted, bold(title)))),
      ..rows.flatten().map(cell => if cell.starts-with("✕") { text(fill: bad, bold(cell)) } else { cell }),
    )
    if r.one_page and b.columns.len() <= 5 and 12 < b.rows.len() and b.rows.len() <= 80 {
      grid(columns: (1fr, 1fr), column-gutter: 8pt, ..b.rows.chunks(calc.ceil(b.rows.len() / 2)).map(listing))
    } else { listing(b.rows) }
    if b.note != "" { block(above: 5pt, small(b.note)) }
  } else if b.type == "facts" {
    grid(columns: (26%, 1fr), column-gutter: 10pt, row-gutter: spaced(6pt, 4pt),
      ..b.items.map(((name, value)) => (text(fill: muted, name), value)).flatten())
  } else if b.verbatim {
    block(width: 100%, fill: tint, inset: 7pt, radius: 3pt, raw(b.paragraphs.join("\n", default: "")))
  } else {
    for paragraph in b.paragraphs { par(paragraph) }
  }
}

#let show-section(section) = {
  if section.title != "" { heading(level: 2, section.title) }
  for row in section.rows {
    if row.first().at("half", default: false) {
      grid(columns: (1fr, 1fr), column-gutter: 12pt, ..row.map(show-block))
    } else {
      block(breakable: not r.ledger, show-block(row.first()))
    }
  }
}

#heading(r.title)
#block(width: 100%, fill: tint, stroke: (left: 3pt + tones.at(r.tone)), inset: spaced(11pt, 7pt), above: spaced(12pt, 7pt), {
  show regex("[\\d.]+ (Gy|cc)\\b"): box
  text(size: spaced(12pt, 10pt), bold(r.headline))
  for (name, value) in r.beneath_headline { block(above: 7pt)[#bold(name + ".") #value] }
  if r.numbers != () {
    grid(columns: (1fr,) * calc.min(r.numbers.len(), 4), gutter: 10pt, ..r.numbers.map(n => [
      #small(n.label) \ #text(size: spaced(15pt, 10pt), bold(n.value))#if n.unit != "%" [ ]#n.unit \ #small(n.note)
    ]))
  }
})
#let is-simulated(warning) = warning.code.starts-with("simulated")
#for warning in r.warnings.filter(each => not is-simulated(each)) {
  let is-caution = warning.severity == "caution"
  block(width: 100%, fill: if is-caution { warn-tint } else { tint }, inset: spaced(6pt, 3pt), radius: 3pt, above: spaced(5pt, 2pt), below: spaced(5pt, 2pt))[
    #bold(if is-caution [Caution.] else [Note.]) #warning.message
  ]
}
#if r.warnings.any(is-simulated) { block(above: 5pt, small(r.warnings.filter(is-simulated).map(each => each.message).join(" "))) }
#for section in r.first { show-section(section) }
#if r.signer != "" {
  block(above: spaced(30pt, 24pt), breakable: false, grid(columns: (2fr, 2fr, 1fr), column-gutter: 14pt, row-gutter: 4pt,
    ..(line(length: 100%, stroke: 0.5pt + muted),) * 3, ..(r.signer, "Signature", "Date").map(small)))
}
#for section in r.sections { show-section(section) }
#if r.appendix != () {
  pagebreak()
  heading("Appendix")
  for section in r.appendix { show-section(section) }
}
