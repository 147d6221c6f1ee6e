-- One row per version of a funded object. `cells_json` is its row of the workbook, with every column.
select * from lmg_financing_history
