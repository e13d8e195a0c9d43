"""The report of a kernel: frozen records, and their presentation as text and HTML.

records    the report's records, whose fields are those of the JSON
build      `build_report`, which fills them in from the analyses
rows       the rows for accesses, copies, dots, waits and barriers
loop_rows  the rows for loops
lds_map    the buffers, the gaps between them and the peak of live bytes
findings   the diagnostics, grouped by source line and ranked
ranking    the estimated cycles of several reports, for equal work
diff       the records of a difference between two reports
compare    `diff_reports`, which matches the rows of two reports
terminal   the records as text
html       the report as an HTML page
"""
