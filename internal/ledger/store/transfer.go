package store

import (
	"bufio"
	"compress/gzip"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// exported lists the tables that an export holds, each after those it refers
// to. Sessions are left out, and so are leases and River's tables, which are
// rebuilt from the jobs.
var exported = []string{
	"servers",
	"blobs",
	"texts",
	"points",
	"parts",
	"standings",
	"decisions",
	"facts",
	"installed",
	"events",
	"counters",
	"watches",
	"jobs",
	"marks",
	"scorecards",
	"tokens",
	"uses",
	"reports",
	"report_versions",
	"refusals",
	"launches",
}

// An export is gzipped JSON lines: a head, then for each table a line that
// names its columns and a line for each row, then a tail that counts the rows.
type exportLine struct {
	Format  int               `json:"mcpsonde_store_format,omitempty"`
	Table   string            `json:"table,omitempty"`
	Columns []string          `json:"columns,omitempty"`
	Row     []json.RawMessage `json:"row,omitempty"`
	Rows    *int              `json:"rows,omitempty"`
}

// Export writes one consistent state of the whole store, and returns its number of rows.
func (s *Store) Export(ctx context.Context, w io.Writer) (total int, err error) {
	packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
	enc := json.NewEncoder(packed)
	err = s.View(ctx, func(r Reader) error {
		if err := enc.Encode(exportLine{Format: Format()}); err != nil {
			return err
		}
		for _, table := range exported {
			n, err := exportTable(ctx, r, table, enc)
			total += n
			if err != nil {
				return fmt.Errorf("exporting %s: %w", table, err)
			}
		}
		return enc.Encode(exportLine{Rows: &total})
	})
	if err != nil {
		return 0, err
	}
	return total, packed.Close()
}

func exportTable(ctx context.Context, r Reader, table string, enc *json.Encoder) (n int, err error) {
	rows, err := r.db.QueryContext(ctx, "SELECT * FROM "+table)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	columns, cells, err := cellsOf(rows)
	if err != nil {
		return 0, err
	}
	if err := enc.Encode(exportLine{Table: table, Columns: columns}); err != nil {
		return 0, err
	}
	line := struct {
		Row []any `json:"row"`
	}{cells}
	for rows.Next() {
		if err := rows.Scan(cells...); err != nil {
			return n, err
		}
		if err := enc.Encode(line); err != nil {
			return n, err
		}
		n++
	}
	return n, rows.Err()
}

// cellsOf returns the columns of a result and a variable for each, of the type
// that both databases and JSON agree on.
func cellsOf(rows *sql.Rows) (columns []string, cells []any, err error) {
	types, err := rows.ColumnTypes()
	for _, t := range types {
		columns = append(columns, t.Name())
		switch t.DatabaseTypeName() {
		case "BIGINT", "INT8":
			cells = append(cells, new(*int64))
		case "BOOLEAN", "BOOL":
			cells = append(cells, new(*bool))
		case "BYTEA":
			cells = append(cells, new([]byte))
		default:
			cells = append(cells, new(*string))
		}
	}
	return columns, cells, err
}

// Import fills a store that holds nothing yet from an export, all or nothing,
// and returns the number of rows.
func (s *Store) Import(ctx context.Context, r io.Reader) (total int, err error) {
	unpacked, err := gzip.NewReader(bufio.NewReader(r))
	if err != nil {
		return 0, fmt.Errorf("it is not an export of mcpsonde's: %w", err)
	}
	dec := json.NewDecoder(unpacked)
	var head exportLine
	if err := dec.Decode(&head); err != nil || head.Format == 0 {
		return 0, errors.New("it is not an export of mcpsonde's")
	}
	if head.Format > Format() {
		return 0, fmt.Errorf("it was exported by a newer mcpsonde (format %d; this one reads up to %d)", head.Format,
			Format())
	}
	// Not Update: the stream cannot be read a second time.
	err = s.update(ctx, func(tx *Tx) error {
		if err := tx.prepareImport(ctx); err != nil {
			return err
		}
		if total, err = tx.importRows(ctx, dec, head.Format); err != nil {
			return err
		}
		_, err := tx.exec(ctx, `UPDATE jobs SET dispatched = FALSE, status = 'queued' WHERE finished_at = 0`)
		return err
	})
	return total, err
}

// prepareImport refuses a store that is in use, and clears what an idle daemon leaves.
func (tx *Tx) prepareImport(ctx context.Context) error {
	const query = `SELECT (SELECT count(*) FROM servers) + (SELECT count(*) FROM watches) + (SELECT count(*) FROM counters)
		+ (SELECT count(*) FROM tokens)`
	used, err := scalar[int](ctx, tx.Reader, query)
	if err != nil {
		return err
	}
	if used > 0 {
		return errors.New("the store is not empty: import into a new data folder or database")
	}
	_, err = tx.exec(ctx, `DELETE FROM marks`)
	return err
}

func (tx *Tx) importRows(ctx context.Context, dec *json.Decoder, format int) (int, error) {
	var (
		table     exportLine
		insertRow func(row []json.RawMessage) error
	)
	for total := 0; ; {
		var line exportLine
		err := dec.Decode(&line)
		switch {
		case err != nil:
			return 0, fmt.Errorf("the export is cut short or damaged: %w", err)
		case line.Rows != nil:
			// Reading on to the end is what checks the checksum.
			if _, err := dec.Token(); !errors.Is(err, io.EOF) || *line.Rows != total {
				return 0, errors.New("the export is damaged: its checksum or its count of rows is wrong")
			}
			return total, nil
		case format < firstFormatWithFacts && (line.Table == "standings" || line.Table == "bans"):
			table, insertRow = line, tx.oldCacheReader(ctx, line)
		case line.Table != "":
			table = line
			insertRow, err = tx.inserter(ctx, line)
		case len(line.Row) == 0 || len(line.Row) != len(table.Columns):
			err = errors.New("the export is damaged: a row does not fit its table")
		default:
			total++
			err = insertRow(line.Row)
		}
		if err != nil {
			return 0, err
		}
	}
}

// inserter prepares for a table's rows. Only names that the table has reach the statement.
func (tx *Tx) inserter(ctx context.Context, line exportLine) (func(row []json.RawMessage) error, error) {
	if !slices.Contains(exported, line.Table) {
		return nil, fmt.Errorf("the export is damaged: there is no table %q", line.Table)
	}
	rows, err := tx.db.QueryContext(ctx, "SELECT * FROM "+line.Table+" LIMIT 0")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	known, variables, err := cellsOf(rows)
	var cells []any
	for _, name := range line.Columns {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("the export is damaged: %s has no column %q", line.Table, name)
		}
		cells = append(cells, variables[i])
	}
	statement := insert(line.Table, strings.Join(line.Columns, ", "))
	insertRow := func(row []json.RawMessage) error { return tx.insertRow(ctx, statement, cells, row) }
	return insertRow, errors.Join(err, rows.Err())
}

// oldCacheReader passes over the rows that an older release derived from the rest. Only a
// doubt about the clock was kept nowhere else.
func (tx *Tx) oldCacheReader(ctx context.Context, line exportLine) func(row []json.RawMessage) error {
	server, version := slices.Index(line.Columns, "server"), slices.Index(line.Columns, "version")
	doubted := slices.Index(line.Columns, "doubted")
	return func(row []json.RawMessage) error {
		if min(server, version, doubted) < 0 || string(row[doubted]) != "true" {
			return nil
		}
		return tx.insertRow(ctx, `UPDATE points SET doubted = TRUE WHERE server = $1 AND version = $2`,
			[]any{new(string), new(string)}, []json.RawMessage{row[server], row[version]})
	}
}

func (tx *Tx) insertRow(ctx context.Context, statement string, cells []any, row []json.RawMessage) error {
	for i, cell := range cells {
		if err := json.Unmarshal(row[i], cell); err != nil {
			return fmt.Errorf("the export is damaged: %w", err)
		}
	}
	_, err := tx.exec(ctx, statement, cells...)
	return err
}
