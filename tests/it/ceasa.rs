//! The CEASA pack, on invented bulletins in each publisher's layout.

use crate::harness::TestLake;
use crate::printer::{Page, pdf};

const QUOTES: &str = "select entreposto, data_cotacao, categoria, nome_original, classificacao, unidade_original, \
    preco_minimo, preco_comum, preco_maximo from cotacoes_atuais order by 1, 2, 3, 4, 5";
const PR_HEADER: &str =
    "PRODUTO|TIPO|UNIDADE\\EMBALAGEM|SITUAÇÃO\\MERCADO|MÍNIMO|M_C\\DO DIA|MÁXIMO|M.C./DIA\\ANTERIOR|VAR %|PROCEDÊNCIA";
const PLAIN_HEADER: &str =
    "ceasa;uf;entreposto;categoria;produto;unidade;data_cotacao;preco_minimo;preco_comum;preco_maximo";

fn pr_page(market: &str, date: &str, rows: &[&str]) -> Page {
    Page::new(&[110.0, 50.0, 60.0, 45.0, 40.0, 40.0, 40.0, 45.0, 35.0, 60.0], true)
        .line(&format!("Mercado Atacadista: CEASA – {market}"))
        .line(date)
        .rows(&[PR_HEADER])
        .rows(rows)
        .line("FONTE: boletim inventado")
}

fn ingest(lake: &TestLake, source: &str, name: &str, content: impl AsRef<[u8]>) {
    lake.run(&["ingest", source, &lake.file(name, content)]);
}

fn lake_with(source: &str, name: &str, content: impl AsRef<[u8]>) -> TestLake {
    let lake = TestLake::new(&["ceasa"]);
    ingest(&lake, source, name, content);
    lake
}

/// A plain bulletin of one market, from lines that start at the product.
fn plain(lines: &[&str]) -> String {
    lines.iter().fold(format!("{PLAIN_HEADER}\n"), |file, line| format!("{file}Ceasa Vale;GO;Centro;Frutas;{line}\n"))
}

#[test]
fn parana_takes_products_from_headings_and_dates_from_each_page() {
    let first = [
        "*FRUTAS",
        "*UMBU",
        ">Doce|Extra|Cx 10 kg|FIR|10,00|11,00|12,00|9,00|22,22|BA",
        ">Azedo||Cx 10 kg|AUS|0,00|0,00|0,00|8,00|-|0,00",
        "*PEQUI||Sc 5 kg|Estável|20,00||22,00|21,00||0,00",
        "*CAGAITA",
    ];
    let second = [">Miúda||kg|MFR|1,00|2,00|3,00", ">Coentro||Mç 300 g|EST|1,00|1,50|2,00", "*GRANJEIROS (OVOS)"];
    let third = [">Azul||Cx 30 dz|EST|1.000,00|1.100,00|1.200,00"];
    let pages = [
        pr_page("FOZ DO IGUAÇU", "sexta-feira, 1º de março de 2019.", &first),
        pr_page("FOZ DO IGUAÇU", "sexta-feira, 1º de março de 2019.", &second),
        pr_page("MARINGÁ", "Data da Coleta: 04-03-2019", &third),
    ];
    let lake = lake_with("ceasa_pr", "2020-01-01.pdf", pdf(&pages));
    assert_eq!(
        lake.rows(QUOTES),
        [
            "foz-do-iguacu|2019-03-01|frutas|CAGAITA Miúda||kg|1.00|2.00|3.00",
            "foz-do-iguacu|2019-03-01|frutas|Coentro||Mç 300 g|1.00|1.50|2.00",
            "foz-do-iguacu|2019-03-01|frutas|PEQUI||Sc 5 kg|20.00||22.00",
            "foz-do-iguacu|2019-03-01|frutas|UMBU Doce|Extra|Cx 10 kg|10.00|11.00|12.00",
            "maringa|2019-03-04|granjeiros|OVOS Azul||Cx 30 dz|1000.00|1100.00|1200.00",
        ]
    );
    assert_eq!(
        lake.rows("select situacao_mercado, procedencia from cotacoes where preco_minimo < 99 order by preco_maximo"),
        ["estavel|", "fraco|", "firme|BA", "estavel|"]
    );
    assert_eq!(lake.rows("select reason from problems"), ["no price for UMBU Azedo in Foz Do Iguaçu"]);
}

fn rio_bulletin() -> Vec<u8> {
    pdf(&[Page::new(&[110.0, 50.0, 100.0, 50.0, 40.0, 40.0, 40.0], true)
        .line("Dia Semana: terça-feira 05/03/2019")
        .rows(&[
            "PRODUTOS|TIPO|UNIDADE EMBALAGEM|VARIAÇÃO\\12 MESES|MIN|MODAL|MAX",
            "*1. FRUTAS\\*DO CERRADO",
            "UMBU|Extra|Cx 4 kg|S/C|5,00|6,00|7,00",
            "|Segunda|Cx 4 kg|0,13|3,00|4,00|5,00",
            "PEQUI||Sc 5 kg|S/C",
        ])])
}

#[test]
fn rio_tells_the_change_from_the_prices() {
    assert_eq!(
        lake_with("ceasa_rj", "rj.pdf", rio_bulletin()).rows(QUOTES),
        [
            "rio-de-janeiro|2019-03-05|frutas-do-cerrado|UMBU|Extra|Cx 4 kg|5.00|6.00|7.00",
            "rio-de-janeiro|2019-03-05|frutas-do-cerrado|UMBU|Segunda|Cx 4 kg|3.00|4.00|5.00",
        ]
    );
}

#[test]
fn an_unknown_layout_is_held_whole() {
    let lake = TestLake::new(&["ceasa"]);
    let letter = pdf(&[Page::new(&[], false).line("Hoje não há cotação")]);
    let unnamed = pdf(&[pr_page("", "04-03-2019", &["*UMBU||kg|EST|1,00|2,00|3,00"])]);
    for (file, said) in [(rio_bulletin(), "no market"), (letter, "column"), (unnamed, "no market")] {
        lake.exits(3, &["ingest", "ceasa_pr", &lake.file("odd.pdf", file)]).says(said);
    }
    assert_eq!(lake.row("select count(*) from cotacoes"), "0");
}

#[test]
fn rio_grande_takes_its_date_from_the_name_and_a_pack_size_from_the_product() {
    let header = ",Produto,UND,MAX,MAIS FREQUENTE,MÍNIMO";
    let sheet = format!(
        " ,FRUTAS,,,,\n{header}\n,UMBU,KG,\"R$ 3,00\",\"R$4,00\",\"R$ 2,00\"\n,PEQUI,KG,,,\n\
         ,DIVERSOS,,,,\n{header}\n,OVO AZUL CX15DZ,CX,\"R$ 9,00\",\"R$8,00\",\"R$ 7,00\"\n"
    );
    let lake = lake_with("ceasa_rs", "cotacao 06_03_2019.csv", sheet);
    assert_eq!(
        lake.rows(QUOTES),
        [
            "porto-alegre|2019-03-06|diversos|OVO AZUL CX15DZ||CX|7.00|8.00|9.00",
            "porto-alegre|2019-03-06|frutas|UMBU||KG|2.00|4.00|3.00",
        ]
    );
    assert_eq!(lake.rows("select unidade_normalizada from apresentacoes_unidade order by 1"), ["1 kg", "caixa 15 dz"]);
}

#[test]
fn prohort_reads_its_three_layouts() {
    let page = "<html><body><table><tr><td>Modelo</td></tr></table><table class='tab2Precos'>\
        <tr><td>PRODUTOS (DATAS)<br>x<br>LOCAIS</td><td>AC<br>07/03/<br>2019</td><td>TO<br>08/03/<br>2019</td></tr>\
        <tr><td>UMBU (KG)</td><td> 1.001,50</td><td>&nbsp;</td></tr></table></body></html>";
    let answer = r#"{"metadata": [{"colName": "ProdutoUnid"}, {"colName": "CEASA/XX \rVALE\r(09/03/2019)/Preco (R$)"}],
        "resultset": [["UMBU (KG)", 2.5], ["PEQUI (DZ)", null]]}"#;
    let text = "municipio_ceasa;cod_ibge_municipio;uf_ceasa;dsc_ceasa;dsc_produto;sig_unidade_medida;data_preco;preco_diario\n\
        VALE-XX;1;XX;CEASA/XX - VALE;UMBU   ;KG ;2019/03/10 00:00:00.000;3.25\n";
    let lake = lake_with("prohort", "a.html", page);
    ingest(&lake, "prohort", "b.json", answer);
    ingest(&lake, "prohort", "c.txt", text);
    assert_eq!(
        lake.rows(QUOTES),
        [
            "ac|2019-03-07|sem-categoria|UMBU||KG||1001.50|",
            "ceasa-xx-vale|2019-03-09|sem-categoria|UMBU||KG||2.50|",
            "ceasa-xx-vale|2019-03-10|sem-categoria|UMBU||KG||3.25|",
        ]
    );
}

#[test]
fn ceagesp_takes_its_category_and_date_from_the_first_row() {
    let page = "<html><body><table class='contacao_lista'>\
        <tr><td colspan=7><b>Categoria:</b> FRUTAS <b>Data:</b> 11/03/2019</td></tr>\
        <tr><td>Produto<td>Classificação<td>Uni/Peso<td>Menor<td>Comum<td>Maior<td>Quilo</tr>\
        <tr><td>UMBU<td>-<td>ENG<td>20,00<td>30,00<td>40,00<td>12</tr></table></body></html>";
    let lake = lake_with("ceagesp", "page.html", page);
    assert_eq!(lake.rows(QUOTES), ["sao-paulo|2019-03-11|frutas|UMBU||ENG|20.00|30.00|40.00"]);
    assert_eq!(lake.row("select preco_kg from cotacoes_atuais"), "2.5000");
}

#[test]
fn a_bulletin_downloaded_again_adds_no_quote() {
    let bulletin = plain(&["Umbu;kg;12/03/2019;1,00;2,00;3,00"]);
    let lake = lake_with("ceasa_csv", "2019-03-12.csv", &bulletin);
    ingest(&lake, "ceasa_csv", "same 2019-03-13.csv", &bulletin);
    ingest(&lake, "ceasa_csv", "respelled 2019-03-14.csv", bulletin.replace("Umbu", "UMBU"));
    let counts = ["cotacoes", "coletas", "cotacao_coletas", "produtos", "produto_aliases", "entity_snapshots"]
        .map(|view| format!("(select count(*) from {view}) as {view}"));
    assert_eq!(lake.row(&format!("select {}", counts.join(", "))), "1|2|2|1|2|1");
    assert_eq!(lake.row("select arquivo_raw from cotacoes join coletas on coletas.id = coleta_id"), "2019-03-12.csv");
}

#[test]
fn a_correction_replaces_only_its_market_date_and_category() {
    let day = |date: &str, prices: [&str; 6]| {
        let lines: Vec<_> =
            prices.iter().zip('a'..).map(|(price, name)| format!("{name};kg;{date};;{price};")).collect();
        plain(&lines.iter().map(String::as_str).collect::<Vec<_>>())
    };
    let lake = lake_with("ceasa_csv", "2019-03-11.csv", day("2019-03-11", ["1"; 6]));
    ingest(&lake, "ceasa_csv", "2019-03-12.csv", day("2019-03-12", ["1"; 6]));
    ingest(&lake, "ceasa_csv", "2019-03-13.csv", day("2019-03-12", ["5", "", "1", "1", "1", "1"]));
    let current = "select count(*), sum(preco_comum) from cotacoes_atuais";
    assert_eq!(lake.row(current), "11|15.00");
    assert_eq!(lake.sql_with(&["--as-of", "2019-03-12T12:00:00Z"], current), [["12", "12.00"]]);
    assert_eq!(lake.row("select count(*) from cotacoes"), "13");
    assert_eq!(
        lake.rows("select field, old_value, new_value from entity_changes order by 1"),
        ["is_active|true|false", "preco_comum|1.00|5.00"]
    );
    lake.run(&["show", &lake.row("select canonical_key from cotacoes_atuais where preco_comum = 5")]);
}

#[test]
fn what_is_no_quote_is_listed_and_every_reference_resolves() {
    let good: Vec<_> = (0..60).map(|n| format!("Fruta {n};Cx 2 kg;12/03/2019;1;2;3")).collect();
    let odd = [
        "Twice;mala;12/03/2019;1;2;3",
        "Twice;mala;12/03/2019;4;9;6",
        "Bare;;12/03/2019;;2;",
        "Zeros;kg;12/03/2019;0,00;0,00;0,00",
        "Dashes;kg;12/03/2019;-;Sem cotação;--",
        "Negative;kg;12/03/2019;-1;2;3",
        "Undated;kg;;1;2;3",
        "Impossible;kg;31/02/2019;1;2;3",
    ];
    let lines: Vec<_> = good.iter().map(String::as_str).chain(odd).collect();
    let lake = lake_with("ceasa_csv", "list.csv", plain(&lines));
    let listed = "select row_number, left(reason, 7) from problems \
        where row_number > 63 and kind <> 'unreadable' order by 1";
    assert_eq!(lake.rows(listed), ["65|no pric", "66|no pric", "67|negativ", "68|no date", "69|no date"]);
    let resolved = "select count(*), count(distinct chave_identidade), count(apresentacoes_unidade.id), \
        count(unidades.id), min(estados.nome), max(preco_comum - preco_maximo) from cotacoes \
        join coletas on coletas.id = coleta_id join entrepostos on entrepostos.id = entreposto_id \
        join ceasas on ceasas.id = entrepostos.ceasa_id and ceasas.id = coletas.ceasa_id \
        join estados on estados.id = estado_id join categorias on categorias.id = categoria_id \
        join produto_aliases on produto_aliases.id = produto_alias_id join produtos on produtos.id = produto_id \
        left join apresentacoes_unidade on apresentacoes_unidade.id = apresentacao_unidade_id \
        left join unidades on unidades.id = unidade_id";
    assert_eq!(lake.row(resolved), "63|62|62|60|Goiás|3.00");
}

#[test]
fn units_are_read_or_kept() {
    let cases = [
        ("Caixa 26 kg", "caixa 26 kg|26.0"),
        ("Sc.7,5Kg", "saco 7.5 kg|7.5"),
        ("CX. 11 / 13 KG", "caixa 11 a 13 kg|"),
        ("Maço 150 a 250 gr", "maco 150 a 250 g|"),
        ("Cx 18kg/20kg", "caixa 18 kg (20kg)|"),
        ("Mç 500 g a 1 kg", "maco 500 g (a 1 kg)|"),
        ("Bj 500g - 0,5kg", "bandeja 500 g (0,5kg)|0.5"),
        ("Pct 1.500 g", "pacote 1500 g|1.5"),
        ("cx c/20dz - 16kg", "caixa 20 dz (16kg)|16.0"),
        ("Ama 9 kg / 3 ml", "amarrado 9 kg (3 ml)|9.0"),
        ("Vidro 300 ml", "vidro 300 ml|"),
        ("DZ 900 g", "1 dz (900 g)|0.9"),
        ("Cx 6 band 0,5 kg", "caixa (6 band 0,5 kg)|"),
        ("Pct 1/2 kg", "pacote (1/2 kg)|"),
        ("Cx 0 kg", "caixa (0 kg)|"),
        ("Cesto 40 kg", "40 kg (cesto)|40.0"),
        ("Kilo", "1 kg|1.0"),
        ("Lata", "lata|"),
        ("M3", "m3|"),
    ];
    let lines = cases.map(|(unit, _)| format!("Umbu;{unit};12/03/2019;1;2;3"));
    let lake = lake_with("ceasa_csv", "units.csv", plain(&lines.each_ref().map(String::as_str)));
    let read = lake.rows(
        "select unidade_original, unidade_normalizada, cast(peso_kg as decimal(9, 1)) from apresentacoes_unidade",
    );
    for (unit, reading) in cases {
        assert!(read.contains(&format!("{unit}|{reading}")), "{unit} in {read:#?}");
    }
}

#[test]
fn plain_files_keep_their_day_and_their_state() {
    let file = |uf: &str| format!("uf;produto;data_cotacao;preco_comum\n{uf};Umbu;2019-03-12 00:00:00+00;2\n");
    let lake = lake_with("ceasa_csv", "go.csv", file("GO"));
    ingest(&lake, "ceasa_csv", "mg.csv", file("MG"));
    assert_eq!(
        lake.rows("select entreposto, data_cotacao from cotacoes_atuais order by 1"),
        ["go|2019-03-12", "mg|2019-03-12"]
    );
}
